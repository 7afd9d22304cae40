//! Gathers the evidence of a file's columns, from its first records or from all.

use super::evidence::Evidence;
use super::file::TextFile;
use super::rules::decimal_marks;
use super::syntax::{Cutter, Syntax};
use crate::error::Result;
use crate::infer::Guess;
use crate::input::Progress;
use crate::names::excerpt;
use crate::{Input, Options};

/// One of a file's columns.
pub struct Surveyed {
    pub name: String,
    pub evidence: Evidence,
}

/// Looks at the columns that its cutter gives.
#[derive(Clone)]
pub struct Surveyor<'a> {
    cutter: Cutter,
    options: &'a Options,
    /// The positions of the only columns to look at.
    only: Option<&'a [usize]>,
    evidence: Vec<Evidence>,
}

impl<'a> Surveyor<'a> {
    pub fn new(cutter: Cutter, options: &'a Options) -> Self {
        Self { cutter, options, only: None, evidence: Vec::new() }
    }

    /// Leaves the evidence of all other columns blank.
    pub fn only(self, columns: &'a [usize]) -> Self {
        Self { only: Some(columns), ..self }
    }

    /// The evidence of some whole records of the file with this name.
    pub fn records(mut self, text: &[u8], name: &str) -> Result<Vec<Surveyed>> {
        if self.only.is_none_or(|columns| !columns.is_empty()) {
            self.observe(text, name)?;
        }
        Ok(combined(vec![self]))
    }

    /// The evidence of all records. The input can be read again afterwards.
    pub fn whole(
        mut self,
        file: &TextFile,
        input: &Input,
        progress: Progress,
        threads: usize,
    ) -> Result<Vec<Surveyed>> {
        input.keep();
        // Starting from the sample's keys keeps the columns in the file's order, whichever thread starts.
        self.cutter.for_each_block(&file.sample, &input.name, |_| Ok(()))?;
        let options = self.options;
        let mut surveyors = vec![self; threads.max(1)];
        file.for_each_chunk(input, options, progress, &mut surveyors, |surveyor, chunk| {
            surveyor.observe(&chunk.text, &input.name)
        })?;
        Ok(combined(surveyors))
    }

    fn observe(&mut self, text: &[u8], name: &str) -> Result<()> {
        self.cutter.for_each_block(text, name, |block| {
            self.evidence.resize_with(block.columns.len(), Evidence::default);
            for (position, (evidence, cells)) in self.evidence.iter_mut().zip(&block.columns).enumerate() {
                if self.only.is_none_or(|columns| columns.contains(&position)) {
                    evidence.observe(cells, self.options);
                }
            }
            Ok(())
        })
    }
}

fn combined(surveyors: Vec<Surveyor>) -> Vec<Surveyed> {
    let mut survey: Vec<Surveyed> = Vec::new();
    for Surveyor { cutter, mut evidence, .. } in surveyors {
        evidence.resize_with(cutter.names().len(), Evidence::default);
        for (position, (name, evidence)) in cutter.names().iter().zip(evidence).enumerate() {
            let known = match cutter {
                Cutter::Json(_) => survey.iter_mut().find(|known| known.name == *name),
                _ => survey.get_mut(position),
            };
            match known {
                Some(known) => known.evidence.add(evidence),
                None => survey.push(Surveyed { name: name.clone(), evidence }),
            }
        }
    }
    survey
}

/// The columns that speak for the decimal mark of a file that has no table yet.
pub fn numbers(survey: &[Surveyed]) -> Vec<&Evidence> {
    let all = survey.iter().map(|column| &column.evidence);
    all.filter(|column| column.is_mostly_numbers() && !column.has_codes).collect()
}

/// A guess for each column that has a name. It holds every value, or with `by_majority` most of them.
pub fn guesses(survey: &[Surveyed], syntax: &Syntax, file: &str, options: &Options, by_majority: bool) -> Vec<Guess> {
    let marks = decimal_marks(syntax, &numbers(survey), options);
    let guess = |Surveyed { name, evidence }: &Surveyed| {
        let mut guess = evidence.guess(name, marks, by_majority);
        if let Some(odd) = evidence.odd_value(&guess) {
            guess.why_text =
                Some(format!("{file}: column {name:?} is taken as text because it holds {}", excerpt(odd)));
        }
        guess
    };
    survey.iter().filter(|column| !column.name.is_empty()).map(guess).collect()
}
