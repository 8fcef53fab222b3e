//! The results of tests as JUnit XML.

use alluvium_api::v1::TestResult;
use alluvium_core::Result;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

/// XML has no way to write most control characters.
fn text(text: &str) -> String {
    text.replace(|c: char| (c.is_control() && c != '\n') || c == '\u{fffe}' || c == '\u{ffff}', " ")
}

/// Each file is a suite.
pub(crate) fn document(results: &[TestResult]) -> Result<Vec<u8>> {
    let seconds =
        |tests: &[TestResult]| format!("{:.3}", tests.iter().map(|test| test.duration_ms).sum::<u64>() as f64 / 1000.0);
    let case = |writer: &mut Writer<Vec<u8>>, test: &TestResult| {
        let attributes = [
            ("name", text(&test.name)),
            ("classname", text(&test.file)),
            ("time", seconds(std::slice::from_ref(test))),
        ];
        let element =
            writer.create_element("testcase").with_attributes(attributes.iter().map(|(name, value)| (*name, &**value)));
        let failure = text(&test.failure);
        let Some(first) = failure.lines().next() else { return element.write_empty().map(drop) };
        let content = |writer: &mut Writer<_>| {
            writer
                .create_element("failure")
                .with_attribute(("message", first))
                .write_text_content(BytesText::new(&failure))
                .map(drop)
        };
        element.write_inner_content(content).map(drop)
    };
    let suite = |writer: &mut Writer<Vec<u8>>, tests: &[TestResult]| {
        let failures = tests.iter().filter(|test| !test.failure.is_empty()).count();
        let attributes = [
            ("name", text(&tests[0].file)),
            ("tests", tests.len().to_string()),
            ("failures", failures.to_string()),
            ("time", seconds(tests)),
        ];
        let element = writer
            .create_element("testsuite")
            .with_attributes(attributes.iter().map(|(name, value)| (*name, &**value)));
        element.write_inner_content(|writer| tests.iter().try_for_each(|test| case(writer, test))).map(drop)
    };
    let mut writer = Writer::new_with_indent(Vec::new(), b' ', 2);
    writer.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    let suites =
        |writer: &mut Writer<_>| results.chunk_by(|a, b| a.file == b.file).try_for_each(|tests| suite(writer, tests));
    writer.create_element("testsuites").write_inner_content(suites)?;
    Ok([writer.into_inner(), b"\n".to_vec()].concat())
}
