//! Making classes, and reading and setting properties through the inline caches.

use std::cell::Cell;
use std::rc::Rc;

use super::{Fault, Vm, fault};
use crate::shape::{Member, ShapeId, Site, Store};
use crate::value::{BoundMethod, Class, Closure, Value};

/// One instance with very many fields must not make every later one of its class as large.
const MAX_EXPECTED_FIELDS: usize = 32;

impl Vm {
    /// The order of a class's methods depends only on its declaration and on the order of its
    /// superclass's, which is why classes with the same root shape can share caches.
    pub(super) fn make_class(&mut self, index: u32) -> Result<(), Fault> {
        let declaration = &self.program.classes[index as usize];
        let first_method = self.stack.len() - declaration.methods.len();
        let closures = self.stack.split_off(first_method);
        let mut inherited_shape = None;
        let mut methods = Vec::new();
        let mut method_indices = crate::Map::default();
        if declaration.has_superclass {
            let Some(Value::Class(superclass)) = self.stack.pop() else {
                return Err(fault("Superclass must be a class."));
            };
            inherited_shape = Some(superclass.shape);
            methods.clone_from(&superclass.methods);
            method_indices.clone_from(&superclass.method_indices);
        }
        for (&name, closure) in declaration.methods.iter().zip(closures) {
            let Value::Closure(closure) = closure else {
                unreachable!("a method is a closure");
            };
            if let Some(&overridden) = method_indices.get(&name) {
                methods[overridden as usize] = closure;
            } else {
                method_indices.insert(name, methods.len() as u32);
                methods.push(closure);
            }
        }
        let init = self.program.names.find("init");
        self.stack.push(Value::Class(Rc::new(Class {
            name: declaration.name.clone(),
            shape: self.shapes.root(index, inherited_shape),
            initializer: init.and_then(|name| method_indices.get(&name).copied()),
            methods,
            method_indices,
            expected_fields: Cell::new(0),
        })));
        Ok(())
    }

    #[inline]
    pub(super) fn get_property(&mut self, site: &Site<Member>) -> Result<(), Fault> {
        let Value::Instance(instance) = self.pop() else {
            return Err(fault("Only instances have properties."));
        };
        let value = match self.member(site, &instance.class, instance.shape.get())? {
            Member::Field(index) => instance.fields.borrow()[index as usize].clone(),
            Member::Method(index) => Value::BoundMethod(Rc::new(BoundMethod {
                method: instance.class.methods[index as usize].clone(),
                receiver: instance,
            })),
        };
        self.stack.push(value);
        Ok(())
    }

    pub(super) fn set_property(&mut self, site: &Site<Store>) -> Result<(), Fault> {
        let value = self.pop();
        let Value::Instance(instance) = self.pop() else {
            return Err(fault("Only instances have fields."));
        };
        let shape = instance.shape.get();
        let store = match site.cached(shape) {
            Some(store) => store,
            None => site.remember(shape, self.shapes.store(shape, site.name)),
        };
        let mut fields = instance.fields.borrow_mut();
        match store {
            Store::Replace(index) => fields[index as usize] = value.clone(),
            Store::Append(shape) => {
                fields.push(value.clone());
                instance.shape.set(shape);
                let count = fields.len().min(MAX_EXPECTED_FIELDS);
                instance.class.expected_fields.update(|old| old.max(count));
            }
        }
        self.stack.push(value);
        Ok(())
    }

    pub(super) fn get_super(&mut self, site: &Site<Member>) -> Result<(), Fault> {
        let method = self.pop_super_method(site)?;
        let Value::Instance(receiver) = self.pop() else {
            unreachable!("`this` is an instance");
        };
        let bound = BoundMethod { receiver, method };
        self.stack.push(Value::BoundMethod(Rc::new(bound)));
        Ok(())
    }

    /// Pops a superclass, and finds the method that `site` names in it.
    pub(super) fn pop_super_method(&mut self, site: &Site<Member>) -> Result<Rc<Closure>, Fault> {
        let Value::Class(class) = self.pop() else {
            unreachable!("`super` is a class");
        };
        match self.member(site, &class, class.shape)? {
            Member::Method(index) => Ok(class.methods[index as usize].clone()),
            Member::Field(_) => unreachable!("a root shape has no fields"),
        }
    }

    /// What `site` names in an instance of `class` that has `shape`.
    #[inline]
    pub(super) fn member(
        &self,
        site: &Site<Member>,
        class: &Class,
        shape: ShapeId,
    ) -> Result<Member, Fault> {
        match site.cached(shape) {
            Some(member) => Ok(member),
            None => self.look_up(site, class, shape),
        }
    }

    #[cold]
    fn look_up(&self, site: &Site<Member>, class: &Class, shape: ShapeId) -> Result<Member, Fault> {
        let member = if let Some(index) = self.shapes.field(shape, site.name) {
            Member::Field(index)
        } else if let Some(&index) = class.method_indices.get(&site.name) {
            Member::Method(index)
        } else {
            let name = self.program.names.text(site.name);
            return Err(fault(format!("Undefined property '{name}'.")));
        };
        Ok(site.remember(shape, member))
    }
}
