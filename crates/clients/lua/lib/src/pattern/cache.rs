//! Compiled patterns, found by the address of their text and confirmed by its bytes.
//!
//! A pattern that was put together for one use must not cost an allocation, nor evict one that is
//! used again and again. So a pattern that misses is compiled over the last such one, and takes its
//! entry only if that is free, or if it misses twice with no other miss there in between.

use std::rc::Rc;

use super::Pattern;

const SHORT_ENTRIES: usize = 509;
/// Patterns longer than this share a few entries, to bound the memory.
const MAX_SHORT_LENGTH: usize = 512;
const LONG_ENTRIES: usize = 7;
/// A longer pattern is compiled at each use, and not kept.
pub(super) const MAX_CACHED_LENGTH: usize = 8 << 10;

pub(crate) struct PatternCache {
    entries: Vec<Entry>,
    newcomer: Option<Rc<Pattern>>,
}

#[derive(Clone, Default)]
struct Entry {
    pattern: Option<Rc<Pattern>>,
    /// The address of the text that last missed here.
    missed: usize,
}

impl Default for PatternCache {
    fn default() -> PatternCache {
        PatternCache {
            entries: vec![Entry::default(); SHORT_ENTRIES + LONG_ENTRIES],
            newcomer: None,
        }
    }
}

impl PatternCache {
    /// What `text` compiles to.
    #[inline]
    pub(super) fn get(&mut self, text: &[u8], anchored: bool) -> Rc<Pattern> {
        let word = text.as_ptr().addr() / 8;
        let index = match text.len() <= MAX_SHORT_LENGTH {
            true => word % SHORT_ENTRIES,
            false => SHORT_ENTRIES + word % LONG_ENTRIES,
        };
        match &self.entries[index].pattern {
            Some(pattern) if pattern.is_from(text, anchored) => pattern.clone(),
            _ => self.miss(index, text, anchored),
        }
    }

    #[inline(never)]
    fn miss(&mut self, index: usize, text: &[u8], anchored: bool) -> Rc<Pattern> {
        if let Some(pattern) = &self.newcomer
            && pattern.is_from(text, anchored)
        {
            return pattern.clone();
        }
        let entry = &mut self.entries[index];
        let place = match entry.pattern.is_none() || entry.missed == text.as_ptr().addr() {
            true => &mut entry.pattern,
            false => &mut self.newcomer,
        };
        entry.missed = text.as_ptr().addr();
        // A `gsub` whose callback runs now may still be using it.
        place.take_if(|pattern| Rc::strong_count(pattern) > 1);
        let pattern = place.get_or_insert_default();
        Rc::get_mut(pattern)
            .expect("it is not shared")
            .compile(text, anchored);
        pattern.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_that_are_used_once_share_their_memory_and_evict_nothing() {
        let mut cache = PatternCache::default();
        let constant = b"%d+ items".to_vec();
        let kept = cache.get(&constant, false);
        let texts: Vec<_> = (0..20_000).map(|n| format!("^id_{n}%s*=")).collect();
        let compile = |text: &String| Rc::as_ptr(&cache.get(text.as_bytes(), true));
        let mut places: Vec<_> = texts.iter().map(compile).collect();
        places.dedup();
        assert!(places.len() <= 2 * SHORT_ENTRIES, "{}", places.len());
        assert!(Rc::ptr_eq(&kept, &cache.get(&constant, false)));
    }

    #[test]
    fn a_pattern_in_use_is_not_overwritten() {
        let mut cache = PatternCache::default();
        let mut text = vec![b'a'; 2000];
        let mut held = Vec::new();
        for byte in b'a'..=b'z' {
            text[0] = byte;
            held.push((text.clone(), cache.get(&text, false)));
        }
        assert!(held.iter().all(|(text, it)| it.is_from(text, false)));
        assert!(Rc::ptr_eq(&held[25].1, &cache.get(&text, false)));
    }
}
