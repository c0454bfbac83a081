//! A page as a list of blocks. The template escapes all text.

use anyhow::Result;
use minijinja::{Environment, Value, context};

use super::plot::Plot;

pub const REPORT_NAME: &str = "report.html";

#[derive(Default)]
pub(super) struct Page {
    title: Option<String>,
    blocks: Vec<Value>,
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

    /// Text that is folded away under `caption`.
    pub fn listing(&mut self, caption: &str, text: &str) {
        self.blocks.push(context! { kind => "listing", caption => caption, content => text });
    }

    /// The first row names the columns. With a `caption` the table is folded away under it.
    pub fn table(&mut self, caption: Option<&str>, rows: Vec<Vec<String>>) {
        self.blocks
            .push(context! { kind => "table", caption => caption.unwrap_or_default(), content => rows });
    }

    pub fn plot(&mut self, name: &str, plot: &Plot) -> Result<()> {
        let svg = plot.to_svg()?;
        self.add("plot", Value::from_safe_string(svg.clone()));
        self.plots.push((format!("plots/{name}.svg"), svg));
        Ok(())
    }

    /// An SVG from a file. As an image it can run no script.
    pub fn picture(&mut self, caption: &str, svg: &[u8]) {
        let escaped = svg.iter().map(|&byte| match byte {
            b' ' | b'=' | b'.' | b'-' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => {
                char::from(byte).to_string()
            }
            _ => format!("%{byte:02x}"),
        });
        self.blocks
            .push(context! { kind => "picture", caption => caption, content => String::from_iter(escaped) });
    }

    fn add(&mut self, kind: &str, content: impl Into<Value>) {
        self.blocks.push(context! { kind => kind, content => content.into() });
    }

    /// The name and the text of the page, then of each plot. A page with no title has none.
    pub fn files(self) -> Result<Vec<(String, String)>> {
        let Some(title) = self.title else { return Ok(Vec::new()) };
        let values = context! { title => title, blocks => self.blocks, version => env!("CARGO_PKG_VERSION") };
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
