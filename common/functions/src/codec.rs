//! Names functions in serialised plans, for compute nodes, whose sessions register none.
//!
//! A payload always says whose function it is, since `sum` or `abs` may be ours or one that
//! DataFusion's planner put there.

use std::sync::{Arc, LazyLock};

use datafusion::error::{DataFusionError, Result};
use datafusion::functions::all_default_functions;
use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};
use serde::{Deserialize, Serialize};
use slipher_common::types::SqlType;
use slipher_common::{SqlError, SqlState};

use crate::aggregate::Aggregate;
use crate::arithmetic::Op;
use crate::cast::{self, CastKind};
use crate::registry::{Functions, by_name};
use crate::scalar;

#[derive(Serialize, Deserialize)]
enum Origin {
    DataFusion,
    /// Ours, and known by its name.
    Named,
    Cast(SqlType, CastKind),
    Arithmetic(Op),
    Aggregate(Aggregate),
}

static OUR_SCALARS: Functions<ScalarUDF> = LazyLock::new(|| {
    let all = scalar::builtins().chain([
        &crate::blanks::WITHOUT_TRAILING_BLANKS,
        &crate::canonical::CANONICAL_FLOAT,
        &crate::cardinality::HAS_ONE_ROW,
    ]);
    by_name(all.map(|builtin| (builtin.name(), builtin.udf())))
});
static THEIR_SCALARS: Functions<ScalarUDF> = LazyLock::new(|| {
    by_name(
        all_default_functions()
            .iter()
            .map(|f| (f.name(), f.clone())),
    )
});
static THEIR_AGGREGATES: Functions<AggregateUDF> = LazyLock::new(|| {
    by_name(
        all_default_aggregate_functions()
            .iter()
            .map(|f| (f.name(), f.clone())),
    )
});

/// Fails for a function that is neither this crate's nor DataFusion's.
pub fn encode_scalar(function: &ScalarUDF, out: &mut Vec<u8>) -> Result<()> {
    let origin = if let Some((to, kind)) = cast::any_cast_of(function) {
        Origin::Cast(to, kind)
    } else if let Some(op) = Op::of(function) {
        Origin::Arithmetic(op)
    } else if scalar::is_ours(function) {
        Origin::Named
    } else if THEIR_SCALARS
        .get(function.name())
        .is_some_and(|theirs| **theirs == *function)
    {
        Origin::DataFusion
    } else {
        let message = format!(
            "{} runs only on the leader, and so over no user's table",
            function.name()
        );
        return Err(SqlError::new(SqlState::FeatureNotSupported, message).into());
    };
    write(&origin, out)
}

pub fn decode_scalar(name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
    let function = match read(bytes)? {
        Origin::DataFusion => THEIR_SCALARS.get(name).cloned(),
        Origin::Named => OUR_SCALARS.get(name).cloned(),
        Origin::Cast(to, kind) => Some(cast::udf(to, kind)),
        Origin::Arithmetic(op) => Some(op.udf()),
        Origin::Aggregate(_) => None,
    };
    function.ok_or_else(|| unknown(name))
}

pub fn encode_aggregate(function: &AggregateUDF, out: &mut Vec<u8>) -> Result<()> {
    if let Some(ours) = Aggregate::of_own(function) {
        return write(&Origin::Aggregate(ours.clone()), out);
    }
    match THEIR_AGGREGATES.get(function.name()) {
        _ if crate::dynamic::is_aggregate(function) => write(&Origin::Named, out),
        Some(theirs) if **theirs == *function => write(&Origin::DataFusion, out),
        _ => Err(unknown(function.name())),
    }
}

pub fn decode_aggregate(name: &str, bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
    let function = match read(bytes)? {
        Origin::DataFusion => THEIR_AGGREGATES.get(name).cloned(),
        Origin::Aggregate(ours) => Some(ours.own_udf()),
        Origin::Named => crate::dynamic::named_aggregate(name),
        Origin::Cast(..) | Origin::Arithmetic(_) => None,
    };
    function.ok_or_else(|| unknown(name))
}

fn write(origin: &Origin, out: &mut Vec<u8>) -> Result<()> {
    out.extend(postcard::to_stdvec(origin).map_err(SqlError::internal)?);
    Ok(())
}

fn read(bytes: &[u8]) -> Result<Origin> {
    match bytes {
        [] => Ok(Origin::DataFusion),
        _ => Ok(postcard::from_bytes(bytes).map_err(SqlError::internal)?),
    }
}

fn unknown(name: &str) -> DataFusionError {
    SqlError::internal(format!("function {name} is unknown to compute nodes")).into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        aggregate_function, aggregate_function_names, scalar_function, scalar_function_names,
    };

    #[test]
    fn every_scalar_function_comes_back_as_itself() {
        let mut all = all_default_functions();
        all.extend(
            scalar_function_names()
                .iter()
                .filter_map(|name| scalar_function(name)),
        );
        all.extend(scalar::builtins().map(scalar::Builtin::udf));
        all.extend([
            crate::blanks::WITHOUT_TRAILING_BLANKS.udf(),
            cast::udf(SqlType::Char(3), CastKind::Explicit),
            cast::udf(SqlType::Char(3), CastKind::Assignment),
            Op::Modulo.udf(),
        ]);
        for function in all {
            let mut bytes = Vec::new();
            encode_scalar(&function, &mut bytes).unwrap();
            assert_eq!(decode_scalar(function.name(), &bytes).unwrap(), function);
        }
    }

    #[test]
    fn every_aggregate_comes_back_as_itself() {
        let mut all = all_default_aggregate_functions();
        all.extend(
            aggregate_function_names()
                .iter()
                .filter_map(|name| Some(aggregate_function(name)?.own_udf())),
        );
        for function in all {
            let mut bytes = Vec::new();
            encode_aggregate(&function, &mut bytes).unwrap();
            assert_eq!(decode_aggregate(function.name(), &bytes).unwrap(), function);
        }
    }

    #[test]
    fn unknown_names_and_payloads_are_errors() {
        assert!(decode_scalar("no_such_function", &[]).is_err());
        assert!(decode_scalar("abs", &[99]).is_err());
        assert!(decode_aggregate("listagg", &[]).is_err());
    }
}
