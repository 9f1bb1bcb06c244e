use arrow::array::Int32Array;
use arrow::buffer::NullBuffer;
use datafusion::logical_expr::{col, lit};

use super::*;
use crate::testing::{array, assert_outcome, check};

/// One case a line: `left ; operator ; right ; expected`.
fn cases(table: &str) {
    for line in table.trim().lines() {
        let fields: Vec<_> = line.split(';').map(str::trim).collect();
        let op = match fields[1] {
            "+" => Operator::Plus,
            "-" => Operator::Minus,
            "*" => Operator::Multiply,
            "/" => Operator::Divide,
            _ => Operator::Modulo,
        };
        let build = |args: Vec<Expr>| arithmetic(op, args[0].clone(), args[1].clone());
        check(build, &[fields[0], fields[2]], fields[3]);
    }
}

#[test]
fn integers() {
    cases(
        "
        int2:2 ; + ; int2:3 ; int2:5
        int2:32767 ; + ; int2:1 ; 22003
        int2:32767 ; + ; int:1 ; int:32768
        int:2147483647 ; + ; int:1 ; 22003
        int:-2147483648 ; - ; int:1 ; 22003
        int:-1 ; - ; int:2147483647 ; int:-2147483648
        int:65536 ; * ; int:32768 ; 22003
        int:65536 ; * ; int8:32768 ; int8:2147483648
        int8:9223372036854775807 ; + ; int:1 ; 22003
        int8:4294967296 ; * ; int8:4294967296 ; 22003
        int:-7 ; / ; int:2 ; int:-3
        int:-7 ; % ; int:2 ; int:-1
        int:1 ; / ; int:0 ; 22012
        int:1 ; % ; int:0 ; 22012
        int:-2147483648 ; / ; int:-1 ; 22003
        int:-2147483648 ; % ; int:-1 ; int:0
        int:NULL ; / ; int:0 ; int:NULL
        NULL ; + ; int8:1 ; int8:NULL
        NULL ; + ; NULL ; int:NULL
        bool:t ; + ; int:1 ; 42883
    ",
    );
}

#[test]
fn decimals() {
    cases("
        int:1 ; - ; 15.2:0.05 ; 16.2:0.95
        2.1:1.5 ; + ; 4.3:-2.125 ; 5.3:-0.625
        15.2:100.10 ; * ; 16.2:0.95 ; 32.4:95.0950
        18.0:999999999999999999 ; * ; 18.0:-999999999999999999 ; 37.0:-999999999999999998000000000000000001
        20.0:10000000000000000000 ; * ; 5.1:-1.5 ; 26.1:-15000000000000000000.0
        20.0:10000000000000000000 ; * ; 20.0:10000000000000000000 ; 22003
        38.0:99999999999999999999999999999999999999 ; + ; int:1 ; 22003
        38.0:-99999999999999999999999999999999999999 ; - ; 38.0:99999999999999999999999999999999999999 ; 22003
        38.20:1 ; * ; 38.20:1 ; 22003
        8.2:2 ; / ; 8.2:3 ; 17.9:0.666666666
        8.2:-1 ; / ; int:8 ; 19.13:-0.1250000000000
        38.10:10 ; / ; 38.0:4 ; 38.10:2.5000000000
        38.37:1 ; / ; 38.37:3 ; 38.4:0.3333
        38.2:100000000000000000000000000000000000 ; / ; 38.2:1000 ; 38.4:100000000000000000000000000000000.0000
        38.0:10000000000000000000000000000000000000 ; / ; int:1 ; 22003
        2.1:1.5 ; / ; int:0 ; 22012
        3.1:-10.5 ; % ; 3.2:4.25 ; 4.2:-2.00
    ");
}

#[test]
fn floats() {
    cases(
        "
        real:1.5 ; + ; real:1 ; real:2.5
        real:1.5 ; + ; int2:1 ; float:2.5
        2.1:1.5 ; * ; float:3 ; float:4.5
        real:3e38 ; * ; real:10 ; 22003
        float:1e308 ; * ; int:10 ; 22003
        float:Infinity ; + ; int:1 ; float:Infinity
        float:1 ; / ; float:0 ; 22012
    ",
    );
}

#[test]
fn datetimes() {
    cases(
        "
        date:2025-03-01 ; - ; int:7 ; date:2025-02-22
        int:1 ; + ; date:2024-02-28 ; date:2024-02-29
        int:1 ; - ; date:2024-02-28 ; 42883
        date:2025-03-01 ; + ; int:2147483647 ; 22008
        date:2025-03-01 ; - ; date:2024-03-01 ; int:365
        date:2025-03-01 ; + ; NULL ; date:NULL
        date:2025-01-31 ; + ; span:1 month ; ts:2025-02-28 00:00:00
        date:1998-12-01 ; - ; span:90 days ; ts:1998-09-02 00:00:00
        time:14:05:09 ; + ; date:2025-03-12 ; ts:2025-03-12 14:05:09
        tstz:2024-02-29 12:00 ; - ; span:1 year 13 hours ; tstz:2023-02-27 23:00:00+00
        ts:2025-01-01 ; + ; span:300000 years ; 22008
        ts:2025-01-01 06:00 ; - ; int:1 ; ts:2024-12-31 06:00:00
        time:23:00 ; + ; span:2 hours ; time:01:00:00
        ts:2025-01-03 06:00 ; - ; ts:2025-01-01 ; span:2 days 06:00:00
        span:1 day ; - ; span:1 hour ; span:23:00:00
        float:1.5 ; * ; span:1 month ; span:1 mon 15 days
        int8:10000000000 ; * ; span:1 second ; span:115740 days 17:46:40
        span:1 day ; / ; int:0 ; 22012
    ",
    );
}

#[test]
fn negation() {
    for (operand, expected) in [
        ("3.1:1.5", "3.1:-1.5"),
        ("int2:-32768", "22003"),
        ("str:a", "42883"),
    ] {
        check(|mut args| negate(args.remove(0)), &[operand], expected);
    }
}

#[test]
fn what_lies_under_a_null_cannot_fail() {
    let nulls = Some(NullBuffer::from(vec![false, true]));
    let left: ArrayRef = Arc::new(Int32Array::new(vec![i32::MAX, 1].into(), nulls));
    assert_outcome(Op::Add.apply(&left, &array("int:1|2")), "int:NULL|3", "sum");
    assert_outcome(
        Op::Divide.apply(&left, &array("int:0|1")),
        "int:NULL|1",
        "quotient",
    );
}

#[test]
fn names_show_nesting() {
    let difference = arithmetic(Operator::Minus, lit(1), col("b"));
    let product = arithmetic(Operator::Multiply, col("a"), difference);
    assert_eq!(product.schema_name().to_string(), "a * (Int32(1) - b)");
}
