//! What tests have shown about objects, and on which paths that holds.

use crate::{path::Path, values::Object};
use scuttle_ir::{Shape, Value};
use smallvec::{SmallVec, smallvec};

/// Why a value is taken for an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    Missing,
    /// By an `unsafe` call.
    Promised,
    /// By the finding with this number, which holds on the paths that list it.
    Found(u32),
}

#[derive(Clone)]
pub(crate) struct Finding {
    pub value: Value,
    /// It has one of these. If there are none, its fields are the client's to know.
    pub shapes: SmallVec<[Shape; 2]>,
    /// How many calls had been made when it was tested, if a call can change what the test showed.
    pub tested_after: Option<u32>,
}

impl Finding {
    pub fn of(value: Value) -> Self {
        Self {
            value,
            shapes: SmallVec::new(),
            tested_after: None,
        }
    }

    pub fn with_shape(self, shape: Shape) -> Self {
        let shapes = smallvec![shape];
        Self { shapes, ..self }
    }
}

#[derive(Default)]
pub(crate) struct Findings(Vec<Finding>);

impl Findings {
    pub fn add(&mut self, path: &mut Path, finding: Finding) -> Object {
        let (number, value) = (self.0.len() as u32, finding.value);
        self.0.push(finding);
        path.findings.push(number);
        let proof = Proof::Found(number);
        Object { value, proof }
    }

    /// What holds for `object` on `path`.
    pub fn get(&self, path: &Path, object: Object) -> Option<Finding> {
        match object.proof {
            Proof::Missing => None,
            Proof::Promised => Some(Finding::of(object.value)),
            Proof::Found(number) => (path.findings.contains(&number))
                .then(|| self.0[number as usize].clone())
                .filter(|it| it.value == object.value),
        }
    }

    /// What holds on the `merged` path for `value`, which is one of the `passed` objects.
    pub fn merge<'p>(
        &mut self,
        merged: &mut Path,
        value: Value,
        passed: impl Iterator<Item = (&'p Path, Object)>,
    ) -> Proof {
        let (mut common, mut is_shape_known) = (Finding::of(value), true);
        for (path, object) in passed {
            let Some(finding) = self.get(path, object) else {
                return Proof::Missing;
            };
            is_shape_known &= !finding.shapes.is_empty();
            common.shapes.extend(finding.shapes);
            // A test that is out of date on one path stays so, whatever calls the others have made.
            let renew = |then| {
                if then == path.calls {
                    merged.calls
                } else {
                    u32::MAX
                }
            };
            common.tested_after = common.tested_after.max(finding.tested_after.map(renew));
        }
        if !is_shape_known {
            common.shapes.clear();
        }
        self.add(merged, common).proof
    }
}
