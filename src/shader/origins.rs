//! Which file, and which of its lines, each line of a kernel's text came from.

use std::{ops::Range, sync::Arc};

use codespan_reporting::{
    diagnostic::{Diagnostic, Label},
    files::{self, Files, SimpleFile},
    term,
};
use naga::Span;

/// Some lines of one file. They go on until the next section. Lines count from 0.
pub(super) struct Section {
    pub label: Arc<str>,
    /// The number of its first line in the whole text, and in its own file.
    pub start: usize,
    pub own_start: usize,
}

pub(super) struct Origins<'a> {
    text: SimpleFile<&'static str, String>,
    sections: &'a [Section],
}

impl<'a> Origins<'a> {
    pub fn new(text: &str, sections: &'a [Section]) -> Self {
        // A terminal would act on them.
        let text = text.replace(|c: char| c.is_ascii_control() && !c.is_ascii_whitespace(), " ");
        Self { text: SimpleFile::new("", text), sections }
    }

    fn section_at(&self, byte: usize) -> usize {
        let line = self.text.line_index((), byte).unwrap_or(0);
        self.sections.partition_point(|section| section.start <= line) - 1
    }

    /// As `FILE:LINE:COLUMN`.
    pub fn position(&self, span: Span) -> Option<String> {
        let byte = span.to_range().filter(|range| range.end <= self.text.source().len())?.start;
        let section = self.section_at(byte);
        let at = self.location(section, byte).ok()?;
        Some(format!("{}:{}:{}", self.sections[section].label, at.line_number, at.column_number))
    }

    /// The one that it starts in.
    pub fn line(&self, span: Span) -> Option<&str> {
        let line = self.text.line_index((), span.to_range()?.start).ok()?;
        self.text.source().get(self.text.line_range((), line).ok()?)
    }

    /// One of naga's errors, with the lines that it points to.
    pub fn report<'m>(
        &self,
        message: impl ToString,
        labels: impl Iterator<Item = (Span, &'m str)>,
        notes: Vec<String>,
    ) -> String {
        let label = |(span, text): (Span, &str)| {
            let range = span.to_range()?;
            Some(Label::primary(self.section_at(range.start), range).with_message(text))
        };
        let diagnostic = Diagnostic::error()
            .with_message(message.to_string())
            .with_labels(labels.filter_map(label).collect())
            .with_notes(notes);
        let report = term::emit_into_string(&term::Config::default(), self, &diagnostic);
        report.map_or(diagnostic.message, |report| report.trim_end().into())
    }
}

impl<'a> Files<'a> for Origins<'_> {
    type FileId = usize;
    type Name = &'a str;
    type Source = &'a str;

    fn name(&'a self, section: usize) -> Result<&'a str, files::Error> {
        Ok(&self.sections[section].label)
    }

    fn source(&'a self, _: usize) -> Result<&'a str, files::Error> {
        Ok(self.text.source())
    }

    fn line_index(&'a self, _: usize, byte: usize) -> Result<usize, files::Error> {
        self.text.line_index((), byte)
    }

    fn line_number(&'a self, section: usize, line: usize) -> Result<usize, files::Error> {
        let Section { start, own_start, .. } = self.sections[section];
        Ok(line.saturating_sub(start) + own_start + 1)
    }

    fn line_range(&'a self, _: usize, line: usize) -> Result<Range<usize>, files::Error> {
        self.text.line_range((), line)
    }
}
