use scuttle_ir::{BinaryOp, Builder, Function, FunctionId, Reason, Resume, Type, verify};

#[test]
fn checks_of_known_values_are_not_emitted() {
    let mut function = Function::new("cube", FunctionId(0), &[Type::Tagged], &[Type::Tagged]);
    let x = function.params()[0];
    let mut builder = Builder::at_entry(&mut function);
    let state = builder.state(Resume::Retry, [x]);
    let number = |builder: &mut Builder, value| {
        let is_number = builder.is_box(Type::F64, value);
        builder.guard(is_number, true, Reason(0), state);
        builder.unbox(Type::F64, value)
    };
    let base = number(&mut builder, x);
    let square = builder.binary(BinaryOp::Mul, base, base);
    let square = builder.boxed(square);
    let square = number(&mut builder, square);
    let cube = builder.binary(BinaryOp::Mul, square, base);
    let cube = builder.boxed(cube);
    builder.ret(&[cube]);

    verify(&function).unwrap();
    let expected = "\
function cube @0 -> tagged {
b0(v0: tagged):
  v1 = is_box[f64] v0
  frame s0 = @0:0 retry [v0]
  guard v1 exit s0
  v2 = unbox[f64] v0
  v3 = mul v2, v2
  v4 = box v3
  v5 = mul v3, v2
  v6 = box v5
  return v6
}
";
    assert_eq!(function.to_string(), expected);
}

#[test]
fn lanes_have_the_types_of_their_vector() {
    let mut function = Function::new("lanes", FunctionId(0), &[Type::F64], &[Type::F64]);
    let x = function.params()[0];
    let mut builder = Builder::at_entry(&mut function);
    let (same, one) = (builder.splat(Type::F32x4, x), builder.f64(1.0));
    let changed = builder.insert_lane(2, same, one);
    let last = builder.extract_lane(3, changed);
    builder.ret(&[last]);

    verify(&function).unwrap();
    let expected = "\
function lanes @0 -> f64 {
b0(v0: f64):
  v1 = splat[f32x4] v0
  v2 = insert_lane[2] v1, 1.0
  v3 = extract_lane[3] v2
  return v3
}
";
    assert_eq!(function.to_string(), expected);
}
