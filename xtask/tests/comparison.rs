//! What `docs/comparison.md` claims for Scuttle has a test.

use std::{fs, path::Path};

#[test]
fn every_yes_for_scuttle_links_to_a_test_that_exists() {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs");
    let page = fs::read_to_string(docs.join("comparison.md")).unwrap();
    let mut claims = 0;
    for line in page.lines() {
        let cells: Vec<_> = line.split('|').map(str::trim).collect();
        let [.., "yes", link, ""] = cells[..] else {
            continue;
        };
        let (name, path) = link.split_once("`](").expect(line);
        let name = name.trim_start_matches("[`");
        let source = fs::read_to_string(docs.join(path.trim_end_matches(')'))).expect(line);
        let forms = [format!("#[test]\nfn {name}("), format!("function {name} ")];
        assert!(forms.iter().any(|it| source.contains(it)), "{line}");
        claims += 1;
    }
    assert!(claims > 0);
}
