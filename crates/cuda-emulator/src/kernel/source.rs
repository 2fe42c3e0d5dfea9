//! The little that headers cannot do to turn CUDA C++ into plain C++: list the kernels, and point
//! `extern __shared__` arrays at the block's dynamic shared memory.

use std::fmt::Write;
use std::ops::Range;

pub struct Translated {
    pub text: String,
    pub kernels: Vec<String>,
}

/// Lines keep their numbers.
pub fn translate(source: &str) -> Translated {
    let spans = tokens(source);
    let words: Vec<&str> = spans.iter().map(|span| &source[span.clone()]).collect();
    let (mut text, mut entries, mut kernels) = (String::new(), String::new(), Vec::new());
    let mut copied = 0;
    let mut replace = |span: Range<usize>, with: &str| {
        text.push_str(&source[copied..span.start]);
        text.push_str(with);
        copied = span.end;
    };
    for at in 0..words.len() {
        match words[at..] {
            ["__global__", ..] => {
                if let Some((name, bounds)) = kernel_header(&words, at)
                    && !kernels.iter().any(|known| known == name)
                {
                    let bounds =
                        bounds.map_or("", |it| &source[spans[it.start].end..spans[it.end].start]);
                    writeln!(entries, "EMULATOR_ENTRY({name}, {bounds})").expect("a string grows");
                    kernels.push(name.to_owned());
                }
            }
            ["extern", "__shared__", ..] => {
                let statement = words[at..].split(|&word| word == ";").next();
                if let Some(head @ [.., name, "[", "]"]) = statement {
                    let last = at + head.len() - 1;
                    replace(spans[at].clone(), "");
                    replace(spans[at + 1].clone(), "");
                    let pointer = format!("*const {name} = ::emulator::DynamicShared{{}}");
                    replace(spans[last - 2].start..spans[last].end, &pointer);
                }
            }
            _ => {}
        }
    }
    Translated {
        text: format!(
            "#line 1 \"kernel.cu\"\n{text}{}\n{entries}",
            &source[copied..]
        ),
        kernels,
    }
}

/// The name of the kernel that is defined around `at`, and the places of the brackets of its launch
/// bounds. `None` for a declaration.
fn kernel_header<'a>(words: &[&'a str], at: usize) -> Option<(&'a str, Option<Range<usize>>)> {
    let is_boundary = |word: &&str| [";", "{", "}"].contains(word);
    let start = words[..at]
        .iter()
        .rposition(is_boundary)
        .map_or(0, |i| i + 1);
    let end = at + words[at..].iter().position(is_boundary)?;
    let (mut name, mut bounds, mut depth, mut open) = (None, None, 0, 0);
    for index in start.max(1)..end {
        match (words[index], depth) {
            ("(", 0) => (open, depth) = (index, 1),
            ("(", _) => depth += 1,
            (")", 1) => {
                depth = 0;
                match words[open - 1] {
                    "__launch_bounds__" => bounds = Some(open..index),
                    word if open > at && !word.starts_with("__") => name = name.or(Some(word)),
                    _ => {}
                }
            }
            (")", _) => depth -= 1,
            _ => {}
        }
    }
    Some((name.filter(|_| words[end] == "{")?, bounds))
}

/// The words and punctuation marks of `source`, without its comments and literals.
fn tokens(source: &str) -> Vec<Range<usize>> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let (mut spans, mut at) = (Vec::new(), 0);
    while let Some(first) = source[at..].chars().next() {
        let rest = &source[at..];
        let through = |end: &str| {
            rest[2..]
                .find(end)
                .map_or(rest.len(), |i| 2 + i + end.len())
        };
        let (len, keep) = match first {
            _ if rest.starts_with("//") => (through("\n"), false),
            _ if rest.starts_with("/*") => (through("*/"), false),
            '"' | '\'' => (literal_len(rest, first), false),
            _ if is_word(first) => (rest.find(|c| !is_word(c)).unwrap_or(rest.len()), true),
            _ => (first.len_utf8(), !first.is_whitespace()),
        };
        spans.extend(keep.then_some(at..at + len));
        at += len;
    }
    spans
}

fn literal_len(text: &str, quote: char) -> usize {
    let mut escaped = false;
    for (index, c) in text.char_indices().skip(1) {
        if !escaped && (c == quote || c == '\n') {
            return index + 1;
        }
        escaped = !escaped && c == '\\';
    }
    text.len()
}

/// The static shared memory of `kernel`: its own variables, and any that are declared outside all
/// kernels, which it may or may not use. `variables` holds mangled names and sizes.
pub fn static_shared(kernel: &str, kernels: &[String], variables: &[(String, usize)]) -> usize {
    let is_in =
        |variable: &str, name: &str| variable.starts_with(&format!("_ZZ{}{name}", name.len()));
    (variables.iter())
        .filter(|(it, _)| is_in(it, kernel) || !kernels.iter().any(|other| is_in(it, other)))
        .map(|(_, bytes)| bytes)
        .sum()
}

#[cfg(test)]
mod tests {
    use super::translate;

    #[test]
    fn kernels_are_found_however_their_headers_are_spelled() {
        let translated = translate(
            r#"#include <cooperative_groups.h>
            // __global__ void commented(int) {}
            /* extern "C" __global__ void too() {} */
            extern "C" __global__ void declared(int);
            extern "C" __global__ void plain(int (*f)[2]) { printf("\" __global__ void a() {"); }
            extern "C" __launch_bounds__(2 * (N + 1), 2) __global__ void before() {}
            extern "C" __global__ void __launch_bounds__(64) after(float* x) {}"#,
        );
        assert_eq!(translated.kernels, ["plain", "before", "after"]);
        let entries: Vec<_> = translated.text.lines().rev().take(2).collect();
        let expected = [
            "EMULATOR_ENTRY(after, 64)",
            "EMULATOR_ENTRY(before, 2 * (N + 1), 2)",
        ];
        assert_eq!(entries, expected);
    }
}
