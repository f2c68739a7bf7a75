//! Reports on a function whose allocation is at position 0 and is returned at position 1.

use expect_test::expect;
use scuttle::{Optimizer, Options, ir::Function, ir::Position};
use scuttle_explain::{Compilation, Frame, Recorder, Report, SourceFile, SourceFunction, Span};

fn compilation(name: &str, file: &SourceFile, positions: [Span; 2]) -> Compilation {
    let text = "function f -> tagged {\nentry:\nmade = alloc[1] at 0\nreturn made at 1\n}";
    let function: Function = text.parse().unwrap();
    let mut optimizer = Optimizer::new(Options::default().with_remarks(true));
    let recorder = Recorder::default().with_history(true);
    optimizer.observe(recorder.observer());
    recorder.start(&function);
    let prepared = optimizer.prepare(function, None).unwrap();
    optimizer.optimize(prepared);
    let source = SourceFunction::new("f", file, Span::line(1)).with_positions(positions);
    let compilation = recorder.finish(name).with_remarks(optimizer.take_remarks());
    compilation.with_sources(|_| Some(source.clone()))
}

fn report(file: &SourceFile, positions: [Span; 2]) -> Report {
    let mut report = Report::default();
    report.add(0, compilation("f", file, positions));
    report
}

/// The remark on `text`, in which `NEW` allocates and `GIVE` returns.
fn remark(text: &[u8]) -> String {
    let span = |word: &[u8]| {
        let start = text.windows(word.len()).position(|it| it == word).unwrap();
        Span::bytes(start..start + word.len())
    };
    report(&SourceFile::new("a", text), [span(b"NEW"), span(b"GIVE")]).allocation_remarks()
}

#[test]
fn marks_stay_under_their_text_whatever_comes_before_it() {
    expect![[r#"
        remark: this allocation is kept
         --> a:2:9
          |
        2 |     ?中␛[1m NEW
          |             ^^^
        3 | between
        4 |     GIVE
          |     ---- it is returned here
          |
          = kept: it is returned, in the code for f

    "#]]
    .assert_eq(&remark(
        b"one\r\n\t\xe9\xe4\xb8\xad\x1b[1m NEW\r\nbetween\r\tGIVE\r\n",
    ));
}

#[test]
fn only_the_marked_parts_of_long_lines_are_quoted() {
    let filler = "é, ".repeat(10_000);
    expect![[r#"
        remark: this allocation is kept
         --> a:1:30001
          |
        1 | ..., é, é, é, é, é, é, é, NEW é, é, é, é, é, é, é, é, é, é, é, é, é, é, é, é, é, é, é, é, é, é, é, é, é, é, é, é, é, é, é, é...
          |                           ^^^
         ::: a:1:60005
          |
        1 | ..., é, é, é, é, é, é, é, GIVE
          |                           ---- it is returned here
          |
          = kept: it is returned, in the code for f

    "#]].assert_eq(&remark(format!("{filler}NEW {filler}GIVE").as_bytes()));
}

#[test]
fn a_client_may_know_only_lines_or_have_no_text() {
    let lines = || [Span::line(1), Span::line(5)];
    let file = SourceFile::new("a", "  new  \n\n\n\n give");
    expect![[r#"
        remark: this allocation is kept
         --> a:1:3
          |
        1 |   new  
          |   ^^^
        ...
        5 |  give
          |  ---- it is returned here
          |
          = kept: it is returned, in the code for f

    "#]]
    .assert_eq(&report(&file, lines()).allocation_remarks());
    let file = SourceFile::without_text("a\n\x1b");
    expect![[r#"
        remark: this allocation is kept
        --> a??:1
         = note: a??:5: it is returned here
         = kept: it is returned, in the code for f

    "#]]
    .assert_eq(&report(&file, lines()).allocation_remarks());
}

#[test]
fn any_span_of_any_text_gives_a_remark() {
    let long = "中\t".repeat(60);
    for text in [
        "",
        "\n",
        "é\r\n\r\n 中 \n",
        &format!("{long}\n\u{301}{long}"),
    ] {
        let file = SourceFile::new("a", text);
        let offsets = || (0..12).chain(205..245).chain([text.len(), usize::MAX]);
        for (start, end) in offsets().flat_map(|start| [0, start, 9, 700].map(|end| (start, end))) {
            for cause in [Span::bytes(end..start), Span::line(start)] {
                let report = report(&file, [Span::bytes(start..end), cause]);
                assert!(report.allocation_remarks().contains("= kept"));
            }
        }
    }
}

#[test]
fn later_code_hides_only_code_with_its_name_and_its_place() {
    let (file, namesake) = (SourceFile::new("a", "x\ny"), SourceFile::new("a", "x\nz"));
    let code = |file| compilation("f", file, [Span::line(1), Span::line(2)]);
    let mut report = Report::default();
    let all = [
        code(&file),
        code(&file),
        code(&file).with_entry(Position(1)),
        code(&namesake),
    ];
    (0..)
        .zip(all)
        .for_each(|(number, it)| report.add(number, it));
    let remarks = report.allocation_remarks();
    let notes = Vec::from_iter(
        remarks
            .lines()
            .filter_map(|it| it.split("the code for ").nth(1)),
    );
    assert_eq!(notes, ["f (2 copies)", "f"]);
}

#[test]
fn samples_go_to_the_inlined_functions_of_known_code() {
    let text = "function f @0 {\ninlined in1 = @1 at 0\nentry:\nreturn\n}";
    let (recorder, file) = (Recorder::default(), SourceFile::without_text("a;b"));
    recorder.start(&text.parse().unwrap());
    let sources = [("outer", 1), ("inner", 5)];
    let sources = sources.map(|(name, line)| SourceFunction::new(name, &file, Span::line(line)));
    let compilation = recorder.finish("outer");
    let mut report = Report::default();
    report.add(
        3,
        compilation.with_sources(|id| sources.get(id.0 as usize).cloned()),
    );
    for inline in [0, 1, 1, 77] {
        report.count_samples(
            [
                Frame::compiled(3, 0),
                Frame::compiled(4, 0),
                Frame::compiled(3, inline),
            ],
            2,
        );
    }
    report.count_samples([Frame::compiled(4, 0)], 1);
    let expected = "\
[unknown] 1
outer (a,b:1);outer (a,b:1) 4
outer (a,b:1);outer (a,b:1);inner (a,b:5) 4
";
    assert_eq!(report.profile(), expected);
}
