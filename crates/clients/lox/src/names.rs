//! Interned names of globals and properties.

use std::rc::Rc;

use crate::Map;

/// A name. They are numbered from zero, so one can index a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Name(u32);

impl Name {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Default)]
pub struct Names {
    texts: Vec<Rc<str>>,
    by_text: Map<Rc<str>, Name>,
}

impl Names {
    pub fn intern(&mut self, text: &str) -> Name {
        if let Some(name) = self.find(text) {
            return name;
        }
        let name = Name(self.texts.len() as u32);
        let text = Rc::<str>::from(text);
        self.texts.push(text.clone());
        self.by_text.insert(text, name);
        name
    }

    pub fn find(&self, text: &str) -> Option<Name> {
        self.by_text.get(text).copied()
    }

    pub fn text(&self, name: Name) -> &str {
        &self.texts[name.index()]
    }

    pub fn len(&self) -> usize {
        self.texts.len()
    }
}
