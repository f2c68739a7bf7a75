//! The tutorial quotes only code that is compiled and run.

use std::{fs, path::Path};

fn words(text: &str) -> String {
    text.split_whitespace().collect()
}

#[test]
fn each_excerpt_is_in_the_example() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let files = fs::read_dir(root.join("crates/scuttle/examples/tutorial")).unwrap();
    let sources = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
    let example = words(&sources.collect::<String>());

    let page = fs::read_to_string(root.join("docs/tutorial.md")).unwrap();
    let blocks = page.split("```");
    let excerpts = Vec::from_iter(blocks.filter_map(|block| block.strip_prefix("rust,ignore")));
    assert!(!excerpts.is_empty());
    for excerpt in excerpts {
        assert!(example.contains(&words(excerpt)), "not found: {excerpt}");
    }
}
