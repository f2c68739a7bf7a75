use scuttle_traits::contracts;

#[test]
fn every_construct_keeps_the_contracts_of_the_traits() {
    for function in scuttle_ir::parse(include_str!("every_construct.sir")).unwrap() {
        assert_eq!(contracts::check_code_sinking(&function), Ok(()));
        assert_eq!(contracts::check_allocation_sinking(&function), Ok(()));
        assert_eq!(contracts::check_pretenuring(&function), Ok(()));
    }
}
