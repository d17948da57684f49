//! A case, with whatever company its failure needs.

use crate::judge::Subject;
use convict_core::Case;
use std::sync::Arc;

#[derive(Clone)]
pub struct Repro {
    pub subject: Arc<Subject>,
    /// The other cases of its model.
    pub company: Vec<Arc<Subject>>,
    /// How many of those come before it.
    pub place: usize,
    /// The next model in the same process. This is the one that is judged, if it is there.
    pub then: Option<Arc<Subject>>,
}

impl Repro {
    pub fn new(case: Case, then: Option<Case>) -> Self {
        Self::in_company(case, vec![], 0, then)
    }

    /// The other cases get the instruction set of `case`, since a worker serves one. Its company gets its opset too.
    pub fn in_company(case: Case, company: Vec<Case>, place: usize, then: Option<Case>) -> Self {
        let (isa, opset) = (case.isa, case.opset);
        Self {
            subject: Subject::new(case).into(),
            place: place.min(company.len()),
            company: company.into_iter().map(|other| Subject::new(Case { isa, opset, ..other }).into()).collect(),
            then: then.map(|then| Subject::new(Case { isa, ..then }).into()),
        }
    }

    /// A model of `members`, which is about the one at `place`.
    pub fn of_model(mut members: Vec<Arc<Subject>>, place: usize) -> Self {
        Self { subject: members.remove(place), company: members, place, then: None }
    }

    /// The cases of its first model, in order.
    pub fn members(&self) -> impl Iterator<Item = &Arc<Subject>> {
        let (before, after) = self.company.split_at(self.place);
        before.iter().chain([&self.subject]).chain(after)
    }

    pub fn case(&self) -> &Case {
        &self.subject.case
    }

    pub fn company_cases(&self) -> Vec<Case> {
        self.company.iter().map(|other| other.case.clone()).collect()
    }

    pub fn then_case(&self) -> Option<&Case> {
        self.then.as_ref().map(|then| &then.case)
    }

    /// The case that gets the verdict.
    pub fn judged(&self) -> &Subject {
        self.then.as_ref().unwrap_or(&self.subject)
    }

    /// With another case, in the same company.
    pub fn with_case(&self, case: Case) -> Self {
        Self::in_company(case, self.company_cases(), self.place, self.then_case().cloned())
    }

    /// Its model, and after that one of `then`.
    pub fn followed_by(&self, then: Case) -> Self {
        Self::in_company(self.case().clone(), self.company_cases(), self.place, Some(then))
    }
}

impl From<Arc<Subject>> for Repro {
    fn from(subject: Arc<Subject>) -> Self {
        Self::of_model(vec![subject], 0)
    }
}

impl From<Case> for Repro {
    fn from(case: Case) -> Self {
        Self::new(case, None)
    }
}
