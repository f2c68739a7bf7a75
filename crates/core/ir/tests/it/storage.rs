use scuttle_ir::{
    Edge, FrameStateData, Function, FunctionId, InstData, Position, Resume, Slot, Type, Value,
    ValueList,
};

#[test]
fn the_rows_of_a_function_stay_small() {
    assert_eq!(size_of::<ValueList>(), 16);
    assert!(size_of::<Edge>() <= 24);
    assert!(size_of::<InstData>() <= 88);
}

#[test]
fn a_list_acts_as_a_vector_at_every_length() {
    for length in 1..8 {
        for at in 0..length as usize {
            let mut vector: Vec<Value> = (0..length).map(Value::from_u32).collect();
            let mut list = ValueList::from(&vector);
            let extra = Value::from_u32(100);
            list.insert(at, extra);
            vector.insert(at, extra);
            assert_eq!(list, vector);
            assert_eq!(list.swap_remove(0), vector.swap_remove(0));
            list.extend([extra, extra]);
            vector.extend([extra, extra]);
            assert_eq!(list.remove(at), vector.remove(at));
            assert!(list.clone().into_iter().eq(vector.iter().copied()));
            list.retain(|&value| value != extra);
            vector.retain(|&value| value != extra);
            list.truncate(at);
            vector.truncate(at);
            assert_eq!(list.pop(), vector.pop());
            assert_eq!(list, ValueList::from(vector));
        }
    }
}

#[test]
fn equal_frames_are_interned_until_one_is_changed() {
    let mut function = Function::new("f", FunctionId(0), &[Type::Tagged], &[]);
    let slots = [Slot::Value(function.params()[0])];
    let intern = |function: &mut Function, position| {
        let data = FrameStateData::new(FunctionId(0), Position(position), Resume::Retry, slots);
        function.intern_state(data)
    };
    let first = intern(&mut function, 0);
    assert_eq!(intern(&mut function, 0), first);
    assert_ne!(intern(&mut function, 1), first);

    function[first].slots[0] = Slot::Dead;
    let second = intern(&mut function, 0);
    assert_eq!(function[second].slots, slots);
}
