use std::collections::{BTreeMap, BTreeSet};

use scuttle_lua_heap::{Collection, Config, Cursor, Heap, StoreError, Value};

use crate::World;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
enum Key {
    Integer(i64),
    Half(i64),
    Constant(usize),
    Computed(usize),
    Long(usize),
    Object(usize),
}

const OBJECTS: usize = 12;

impl World {
    fn key(&mut self, key: Key) -> Value {
        match key {
            Key::Integer(integer) => self.heap.integer(integer),
            Key::Half(integer) => Value::float(integer as f64 + 0.5),
            Key::Constant(name) => self.heap.string(format!("field{name}")).value(),
            Key::Computed(name) => self.heap.string(format!("key{name}")).value(),
            Key::Long(name) => self.heap.string(format!("{name:50}")).value(),
            Key::Object(index) => self.roots[index],
        }
    }
}

fn random_key(random: &mut fastrand::Rng, kinds: u32, spread: usize, length: usize) -> Key {
    loop {
        let (kind, name) = (random.u32(..9), random.usize(..spread));
        let key = match kind {
            0 => Key::Integer(length as i64 + 1),
            1 => Key::Integer(length as i64),
            2 => Key::Integer(name as i64 - 2),
            3 => Key::Integer((1 << 60) + name as i64),
            4 => Key::Half(name as i64),
            5 => Key::Constant(name),
            6 => Key::Computed(name),
            7 => Key::Long(name),
            _ => Key::Object(name % OBJECTS),
        };
        if kinds >> kind & 1 == 1 {
            return key;
        }
    }
}

fn exercise(seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut world = World::with(Config {
        stress: Some(seed),
        ..Config::default()
    });
    let subject = (0..=OBJECTS).map(|_| world.push_table()).last().unwrap();
    let (kinds, spread) = (random.u32(1..512), 4 << random.u32(..6));
    let removals = random.u32(1..6);
    let mut model = BTreeMap::new();
    for step in 0..600 {
        let table = world.table(subject);
        let key = random_key(&mut random, kinds, spread, table.length());
        let mut value = Value::NIL;
        if random.u32(..10) < removals {
            model.remove(&key);
        } else {
            value = world.heap.new_list(&[Value::int(step)]).unwrap().value();
            model.insert(key, step);
        }
        match (key, world.key(key)) {
            (Key::Constant(_), name) => world
                .heap
                .set_field(table, name.as_string().unwrap(), value)
                .unwrap(),
            (_, key) => world.heap.set(table, key, value).unwrap(),
        }
        match random.u32(..300) {
            0 => drop(world.heap.watch(table)),
            // Weak keys alone drop nothing here, since every key is rooted.
            1 => world.set_meta(table, "__mode", "k"),
            2..5 => world.heap.set_metatable(table, None),
            _ => {}
        }
        world.safe_point();

        let table = world.table(subject);
        let border = table.length() as i64;
        assert!(
            border == 0 || model.contains_key(&Key::Integer(border)),
            "seed {seed}"
        );
        assert!(
            !model.contains_key(&Key::Integer(border + 1)),
            "seed {seed}"
        );
        if step % 50 == 49 {
            assert_eq!(
                world.heap.entries(table).count(),
                model.len(),
                "seed {seed}"
            );
            for (&key, &stored) in &model {
                let key = world.key(key);
                let found = world
                    .heap
                    .get(table, key)
                    .as_table()
                    .map(|it| it.get_int(1));
                assert_eq!(found, Some(Value::int(stored)), "seed {seed}");
            }
            let mut cursor = Cursor::START;
            while let Some((after, key, _)) = world.heap.next(table, cursor) {
                assert_eq!(
                    world.heap.cursor_after(table, key),
                    Some(after),
                    "seed {seed}"
                );
                cursor = after;
            }
        }
    }
}

#[test]
fn a_table_agrees_with_a_map_under_collection() {
    (0..120).for_each(exercise);
}

#[test]
fn an_integral_float_is_the_same_key_as_its_integer() {
    let mut world = World::new();
    let table = world.heap.new_table();
    for integer in [0, 1, -3, 1 << 53] {
        world
            .heap
            .set(table, Value::float(integer as f64), Value::TRUE)
            .unwrap();
        assert_eq!(table.get_int(integer), Value::TRUE);
    }
    assert_eq!(world.heap.get(table, Value::float(-0.0)), Value::TRUE);
    assert_eq!(world.heap.get(table, Value::NIL), Value::NIL);
    assert_eq!(
        world.heap.set(table, Value::NIL, Value::TRUE),
        Err(StoreError::NilKey)
    );
    assert_eq!(
        world.heap.set(table, Value::float(f64::NAN), Value::TRUE),
        Err(StoreError::NanKey)
    );
}

#[test]
fn a_queue_does_not_grow_with_the_items_that_have_left_it() {
    let mut world = World::new();
    let table = world.heap.new_table();
    for tail in 1..50_000 {
        world.heap.set_int(table, tail, Value::TRUE).unwrap();
        world.heap.set_int(table, tail - 10, Value::NIL).unwrap();
    }
    assert!(table.array_capacity() <= 128);
    assert_eq!(world.heap.entries(table).count(), 10);
}

#[test]
fn keys_stored_in_reverse_end_up_in_the_array_part() {
    let mut world = World::new();
    let table = world.heap.new_table();
    (1..=1000)
        .rev()
        .for_each(|key| world.heap.set_int(table, key, Value::TRUE).unwrap());
    assert_eq!(world.heap.array_values(table), [Value::TRUE; 1000]);
}

#[test]
fn keys_just_past_each_power_of_two_do_not_blow_up_the_array_part() {
    let mut world = World::new();
    let table = world.heap.new_table();
    for key in (2..40).map(|bits| (1 << bits) + 1).chain(1..=4) {
        world.heap.set_int(table, key, Value::TRUE).unwrap();
    }
    assert!(table.array_capacity() < 32);
}

#[test]
fn tables_with_the_same_keys_share_a_shape() {
    let mut world = World::new();
    let tables = [world.heap.new_table(), world.heap.new_table()];
    for table in tables {
        world.set(table, "x", true);
        world.set(table, "y", false);
    }
    assert_eq!(tables[0].shape(), tables[1].shape());
    assert!(tables[0].shape().is_shared());
}

#[test]
fn an_array_whose_size_would_wrap_around_is_refused() {
    let mut heap = World::new().heap;
    let table = heap.new_list(&[Value::TRUE]).unwrap();
    for size in [1 << 61, usize::MAX] {
        assert!(heap.reserve_array(table, size).is_err());
        assert!(heap.set_list(table, size, &[Value::FALSE]).is_err());
    }
    assert_eq!(heap.array_values(table), [Value::TRUE]);
}

/// The elements that were copied while `round` stored under each of its
/// keys and removed the last again, in a list of 40,000.
fn work_for_markers(round: impl Fn(i64, i64) -> Vec<i64>) -> usize {
    let mut heap = World::new().heap;
    let table = heap.new_table();
    (1..=40_000).for_each(|key| heap.set_int(table, key, Value::TRUE).unwrap());
    let mut work = 0;
    for index in 0..5000 {
        let keys = round(index, table.length() as i64);
        let stores = keys.iter().map(|&key| (key, Value::TRUE));
        for (key, value) in stores.chain([(keys[keys.len() - 1], Value::NIL)]) {
            let capacity = table.array_capacity();
            heap.set_int(table, key, value).unwrap();
            assert_eq!(table.get_int(key), value);
            work += usize::from(capacity != table.array_capacity()) * capacity;
        }
    }
    assert_eq!(heap.entries(table).count(), table.length());
    work
}

#[test]
fn a_key_that_comes_and_goes_beyond_a_gap_is_not_paid_for_each_time() {
    let works = [
        work_for_markers(|index, _| vec![60_000 + index % 100]),
        work_for_markers(|_, _| vec![65_536]),
        work_for_markers(|index, length| vec![length + 2 + index % 3000]),
        work_for_markers(|index, _| vec![70_000 + index]),
        work_for_markers(|_, length| vec![length + 1, 60_000]),
        work_for_markers(|_, length| vec![length + 1, length + 5000]),
    ];
    assert!(works.iter().all(|&work| work < 100_000), "{works:?}");
}

#[test]
fn a_list_that_is_filled_with_gaps_keeps_its_array_part() {
    let mut heap = World::new().heap;
    let table = heap.new_list(&[Value::TRUE; 5000]).unwrap();
    heap.reserve_array(table, 50_000).unwrap();
    for key in (5000..=50_000).step_by(100) {
        heap.set_int(table, key, Value::TRUE).unwrap();
    }
    assert!(table.length() == 50_000 && !table.has_hash_part());
    assert_eq!(heap.entries(table).count(), 5450);
}

#[test]
fn next_finds_a_key_that_comes_back_among_removed_ones() {
    for is_named in [false, true] {
        let mut world = World::new();
        let table = world.heap.new_table();
        let key = |index: usize| match is_named {
            true => Key::Computed(index),
            false => Key::Half(index as i64),
        };
        let keys: Vec<_> = (0..500).map(|index| world.key(key(index))).collect();
        let heap = &mut world.heap;
        let first = |heap: &Heap| heap.next(table, Cursor::START).map(|it| it.1);
        for &key in &keys {
            heap.set(table, key, Value::TRUE).unwrap();
        }
        for &key in keys.iter().chain(keys.iter().rev()) {
            heap.set(table, key, Value::TRUE).unwrap();
            assert_eq!(first(heap), Some(key));
            heap.set(table, key, Value::NIL).unwrap();
        }
        assert_eq!(first(heap), None);
    }
}

#[test]
fn a_large_array_part_with_long_gaps_agrees_with_a_set() {
    for seed in 0..30 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut world = World::new();
        let subject = world.push_table();
        let size = [300, 900, 3000][seed as usize % 3];
        let values = vec![Value::TRUE; size];
        world
            .heap
            .set_list(world.table(subject), 0, &values)
            .unwrap();
        let mut model: BTreeSet<i64> = (1..=size as i64).collect();
        for _ in 0..400 {
            let (table, heap) = (world.table(subject), &mut world.heap);
            let length = table.length() as i64;
            let (inside, run) = (random.i64(1..=length.max(1)), random.i64(..) & 255);
            let (keys, is_stored) = match random.u32(..9) {
                0 => (1..inside, false),
                1 => (inside..inside + run, false),
                2 => (length - run % 3..length + 1, false),
                3 => (length + 1..length + run, true),
                4 | 5 => (length + run..length + run + 1, true),
                6 => (inside..inside + 1, true),
                edit => {
                    if length != 0 {
                        let shift = if edit == 7 { 1 } else { -1 };
                        let mut later = model.split_off(&inside);
                        if edit == 7 {
                            let index = inside as usize - 1;
                            heap.array_insert(table, index, Value::TRUE).unwrap();
                            model.insert(inside);
                        } else {
                            heap.array_remove(table, inside as usize - 1);
                            later.remove(&inside);
                        }
                        let moved = |key| if key <= length { key + shift } else { key };
                        model.extend(later.into_iter().map(moved));
                    }
                    (0..0, false)
                }
            };
            for key in keys.filter(|&key| key > 0) {
                if !is_stored {
                    heap.set_int(table, key, Value::NIL).unwrap();
                    model.remove(&key);
                    continue;
                }
                if random.bool() || !heap.try_array_set(table, key, Value::TRUE) {
                    heap.set_int(table, key, Value::TRUE).unwrap();
                }
                model.insert(key);
            }
            let length = table.length() as i64;
            assert!(length == 0 || model.contains(&length), "seed {seed}");
            assert!(!model.contains(&(length + 1)), "seed {seed}");
            if random.bool() {
                let keys = heap.entries(table).map(|it| it.0.as_integer().unwrap());
                assert_eq!(keys.collect::<BTreeSet<_>>(), model, "seed {seed}");
            }
            if random.u32(..20) == 0 {
                world.collect(Collection::Full);
            }
        }
    }
}
