//! What the checks read from a Markdown page: its code blocks, links and anchors.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

/// A fenced block of code.
#[derive(Clone, Debug)]
pub struct Block {
    /// The first word after the fence.
    pub language: String,
    /// What it holds.
    pub code: String,
}

/// The target of a link or an image.
#[derive(Clone, Debug)]
pub struct Link {
    /// The line that it starts on, from 1.
    pub line: usize,
    /// Where it leads, as written.
    pub target: String,
}

/// A parsed page.
#[derive(Clone, Debug, Default)]
pub struct Page {
    /// Its fenced blocks, in order.
    pub blocks: Vec<Block>,
    /// Its links and images.
    pub links: Vec<Link>,
    /// The anchors that GitHub gives its headings.
    pub anchors: Vec<String>,
}

impl Page {
    /// Reads the page at `path`.
    pub fn read(path: &Path) -> Result<Self> {
        let text = fs::read_to_string(path);
        let text = text.with_context(|| format!("reading {}", path.display()))?;
        Ok(Self::parse(&text))
    }

    /// Parses `text`.
    pub fn parse(text: &str) -> Self {
        let mut page = Self::default();
        // The text since a heading or a block last began.
        let (mut words, mut language) = (String::new(), None);
        for (event, span) in Parser::new_ext(text, Options::ENABLE_TABLES).into_offset_iter() {
            match event {
                Event::Text(text) | Event::Code(text) => words += &text,
                Event::Start(Tag::Heading { .. }) => words.clear(),
                Event::End(TagEnd::Heading(_)) => page.add_anchor(&words),
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                    words.clear();
                    language = info.split([',', ' ']).next().map(str::to_owned);
                }
                Event::End(TagEnd::CodeBlock) => {
                    let code = std::mem::take(&mut words);
                    let block = language.take().map(|language| Block { language, code });
                    page.blocks.extend(block);
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(Link {
                        line: text[..span.start].matches('\n').count() + 1,
                        target: dest_url.into_string(),
                    });
                }
                _ => {}
            }
        }
        page
    }

    fn add_anchor(&mut self, heading: &str) {
        let mut plain = heading.to_lowercase().replace(' ', "-");
        plain.retain(|c| c.is_alphanumeric() || c == '-' || c == '_');
        let (mut anchor, mut repeats) = (plain.clone(), 0);
        while self.anchors.contains(&anchor) {
            repeats += 1;
            anchor = format!("{plain}-{repeats}");
        }
        self.anchors.push(anchor);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_holds_no_headings_or_links() {
        let page = Page::parse(
            "# The `.npy` files, A-Z\n```rust,no_run\n# f[0](x)\n```\n\
             ## Use\n## Use\n\n| `a[0](b)` |\n|---|\n| ![c](d.png) [e](f.md#g) |\n",
        );
        assert_eq!(page.anchors, ["the-npy-files-a-z", "use", "use-1"]);
        let links: Vec<_> = page.links.iter().map(|l| (l.line, &*l.target)).collect();
        assert_eq!(links, [(10, "d.png"), (10, "f.md#g")]);
        let blocks: Vec<_> = (page.blocks.iter().map(|b| (&*b.language, &*b.code))).collect();
        assert_eq!(blocks, [("rust", "# f[0](x)\n")]);
    }
}
