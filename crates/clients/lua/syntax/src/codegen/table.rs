//! Table constructors.

use super::Generator;
use super::expression::Operand;
use crate::ast::{Entry, ExprId};
use crate::{Op, Reg, Result, TableTemplate, limits};

/// How many positional items wait in registers before they are stored. It shows in a constructor
/// that also gives one of their indices as a key, so it is the reference implementation's number.
const ITEMS_PER_STORE: u8 = 50;

impl Generator<'_> {
    /// Builds a table in the first free register.
    pub(super) fn table(&mut self, entries: &[Entry]) -> Result<Reg> {
        let table = self.reserve(1)?;
        let template = self.out.templates.len();
        self.out.templates.push(TableTemplate::default());
        self.emit(Op::NewTable {
            dst: table,
            template: template as u32,
        });

        let (entries, last_item) = match entries {
            [others @ .., Entry { key: None, value }] => (others, Some(*value)),
            _ => (entries, None),
        };
        let mut stored = 0;
        for entry in entries {
            self.check_size()?;
            match entry.key {
                Some(key) => self.keyed_entry(table, template, key, entry.value)?,
                None => drop(self.push(entry.value)?),
            }
            if self.free - table.0 > ITEMS_PER_STORE {
                stored = self.store_items(table, stored, None)?;
            }
        }
        self.out.templates[template].items = self.store_items(table, stored, last_item)?;
        Ok(table)
    }

    /// Stores the waiting items and then `last`, and returns how many are stored in all.
    fn store_items(&mut self, table: Reg, stored: u32, last: Option<ExprId>) -> Result<u32> {
        let mut items = self.push_list(last.as_slice())?;
        items.fixed = self.free - table.0 - 1;
        if items.fixed > 0 || items.open {
            self.emit(Op::SetList {
                table,
                items,
                first: stored + 1,
            });
        }
        self.free = table.0 + 1;
        Ok(stored + u32::from(items.fixed))
    }

    fn keyed_entry(
        &mut self,
        table: Reg,
        template: usize,
        key: ExprId,
        value: ExprId,
    ) -> Result<()> {
        let free = self.free;
        let field = self.field_key(key);
        let TableTemplate {
            keys,
            other_entries,
            ..
        } = &mut self.out.templates[template];
        // Any other store may change the table's layout, so the template stops there.
        let fits = |key: &_| {
            *other_entries == 0 && keys.len() < limits::TEMPLATE_KEYS && !keys.contains(key)
        };
        if let Some(key) = field.filter(fits) {
            let slot = keys.len() as u8;
            keys.push(key);
            let src = self.any_register(value)?;
            self.emit(Op::InitField {
                table,
                slot,
                src,
                key,
            });
        } else {
            *other_entries += 1;
            let key = self.key(key)?;
            let src = self.any_register(value)?;
            let store = self.indexed_store(Operand::Register(table), key, src)?;
            self.emit(store);
        }
        self.free = free;
        Ok(())
    }
}
