//! Builds an HTML page as a list of elements: headings, tables, plots and so on. The template escapes all text.

use anyhow::Result;
use minijinja::{Environment, Value, context};

use super::plot::Plot;

pub const REPORT_NAME: &str = "report.html";

#[derive(Default)]
pub(super) struct Page {
    title: Option<String>,
    elements: Vec<Value>,
    /// Each plot's file name and SVG.
    plots: Vec<(String, String)>,
}

impl Page {
    pub fn title(&mut self, text: String) {
        self.add("title", text.as_str());
        self.title.get_or_insert(text);
    }

    /// Headline figures: each one's name and value.
    pub fn facts(&mut self, facts: Vec<(&str, String)>) {
        self.add(
            "facts",
            Vec::from_iter(facts.into_iter().map(|(name, value)| vec![name.to_string(), value])),
        );
    }

    pub fn section(&mut self, heading: &str, explanation: &str) {
        self.add("heading", heading);
        self.add("paragraph", explanation);
    }

    pub fn warning(&mut self, text: &str) {
        self.add("warning", text);
    }

    pub fn samples(&mut self, samples: &[String]) {
        self.add("samples", samples.to_vec());
    }

    /// Adds preformatted text, which stays collapsed until the reader clicks `caption`.
    pub fn listing(&mut self, caption: &str, text: &str) {
        self.elements.push(context! { kind => "listing", caption => caption, content => text });
    }

    /// Adds a table whose first row names the columns. With a `caption`, it stays collapsed until the reader clicks
    /// that.
    pub fn table(&mut self, caption: Option<&str>, rows: Vec<Vec<String>>) {
        self.elements
            .push(context! { kind => "table", caption => caption.unwrap_or_default(), content => rows });
    }

    /// Adds a confusion matrix, with the fields that `page.html` reads.
    pub fn matrix(&mut self, matrix: Value) {
        self.add("matrix", matrix);
    }

    pub fn plot(&mut self, name: &str, plot: &Plot) -> Result<()> {
        let svg = plot.to_svg()?;
        self.add("plot", Value::from_safe_string(svg.clone()));
        self.plots.push((format!("plots/{name}.svg"), svg));
        Ok(())
    }

    /// Adds an SVG that was read from a file. It is embedded as an image, in which browsers run no script.
    pub fn picture(&mut self, caption: &str, svg: &[u8]) {
        let escaped = svg.iter().map(|&byte| match byte {
            b' ' | b'=' | b'.' | b'-' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => {
                char::from(byte).to_string()
            }
            _ => format!("%{byte:02x}"),
        });
        self.elements
            .push(context! { kind => "picture", caption => caption, content => String::from_iter(escaped) });
    }

    fn add(&mut self, kind: &str, content: impl Into<Value>) {
        self.elements.push(context! { kind => kind, content => content.into() });
    }

    /// The name and the text of the page's file, and then of each plot's. A page with no title is empty, and has no
    /// files.
    pub fn files(self) -> Result<Vec<(String, String)>> {
        let Some(title) = self.title else { return Ok(Vec::new()) };
        let values =
            context! { title => title, elements => self.elements, version => env!("CARGO_PKG_VERSION") };
        let html = Environment::new().render_named_str(REPORT_NAME, include_str!("page.html"), values)?;
        Ok([(REPORT_NAME.into(), html)].into_iter().chain(self.plots).collect())
    }
}

/// A row of a table.
macro_rules! row {
    ($($cell:expr),+ $(,)?) => { vec![$($cell.to_string()),+] };
}
pub(super) use row;

pub(super) fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}
