//! What PostgreSQL's catalog brings to expressions: its types, its arrays and the leader's functions.

use std::rc::Rc;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, ScalarUDF, ScalarUDFImpl, Volatility, lit};
use slipher_common::array::Array;
use slipher_common::types::{Guise, SqlType};
use slipher_common::{Result, SqlError, SqlState};
use slipher_functions::Family;

use super::Typer;
use super::unify::exactly;
use super::value::{Origin, TEXT, Typed};
use crate::data_type::CatalogType;
use crate::limits::{MAX_ARRAY_ROWS, MAX_IDENTIFIER_BYTES};
use crate::resolve::arrays::{CONTAINS, EXPANDED_ROWS, ITEM, ITEM_TEXT, NTH, NTH_SUBSCRIPT};
use crate::{Args, LeaderFunction};

impl Typed {
    pub(super) fn in_guise(self, guise: Option<Guise>) -> Self {
        Self {
            origin: guise.map_or(self.origin, Origin::Guised),
            ..self
        }
    }

    pub(crate) fn guise(&self) -> Option<Guise> {
        match self.origin {
            Origin::Guised(guise) => Some(guise),
            _ => None,
        }
    }

    /// As a result shows it, in which a `regclass` is a name.
    pub(crate) fn shown(self) -> Result<Self> {
        match self.origin {
            Origin::Named(_) => self.coerce(TEXT),
            _ => Ok(self),
        }
    }
}

pub(super) fn call(function: LeaderFunction, args: Vec<Typed>) -> Result<Typed> {
    let args = args.into_iter().map(|arg| match arg.sql_type {
        _ if arg.is_untyped() => Ok(arg.into_text()?.expr),
        // Such as a field of what `_pg_expandarray` gives.
        SqlType::Super => Ok(arg.coerce(SqlType::BigInt)?.expr),
        _ => Ok(arg.expr),
    });
    let args = args.collect::<Result<Vec<Expr>>>()?;
    let constants: Option<Vec<_>> = args.iter().map(|arg| arg.as_literal().cloned()).collect();
    let returns = function.returns;
    let expr = match constants.filter(|_| function.signature().volatility != Volatility::Volatile) {
        Some(constants) => lit(function.call(&constants)?),
        None => ScalarUDF::from(function).call(args),
    };
    Ok(Typed::new(expr, returns))
}

impl Typer<'_> {
    pub(super) fn catalog_cast(&self, value: Typed, to: CatalogType) -> Result<Typed> {
        let function = |name: String| {
            let found = self.context.catalog.leader_function(&name, 1);
            found.ok_or_else(|| {
                SqlError::new(SqlState::UndefinedObject, "there is no catalog to look in")
            })
        };
        match to {
            CatalogType::Oid => Ok(value.coerce(SqlType::Integer)?.in_guise(Some(Guise::Oid))),
            CatalogType::Letter => Ok(value
                .coerce(SqlType::Varchar(1))?
                .in_guise(Some(Guise::Letter))),
            CatalogType::Name => value.coerce(SqlType::Varchar(MAX_IDENTIFIER_BYTES as u32)),
            CatalogType::Text => value.coerce(TEXT),
            CatalogType::Array(item) => Ok(value.coerce(TEXT)?.in_guise(Some(Guise::Array(item)))),
            CatalogType::Reference(name) => {
                let oid = match value.family() {
                    Family::Text => call(function(format!("{name}in"))?, vec![value])?,
                    _ => value.coerce(SqlType::Integer)?,
                };
                Ok(Typed {
                    origin: Origin::Named(function(format!("{name}out"))?),
                    ..oid
                })
            }
        }
    }

    /// Notes a parameter that is compared with an `oid`, since a client may have to send it as one.
    pub(super) fn note_oid_parameter(&mut self, operands: &[Typed]) {
        if operands
            .iter()
            .any(|operand| operand.guise() == Some(Guise::Oid))
        {
            for operand in operands {
                if let Origin::Parameter(slot) = &operand.origin {
                    self.oid_parameters.extend(
                        self.parameters
                            .iter()
                            .position(|known| Rc::ptr_eq(known, slot)),
                    );
                }
            }
        }
    }
}

/// `None` unless `name` is a function of arrays, and they are not SUPER.
pub(super) fn array_function(name: &str, args: &[Typed]) -> Option<Result<Typed>> {
    fn array(args: &Args) -> Array {
        Array::parse(&args.text(0))
    }
    /// Only an array with items has a dimension.
    fn bound(args: &Args, of: fn(&Array) -> i64) -> Result<ScalarValue> {
        let array = array(args);
        Ok((args.integer(1)? == 1 && !array.items.is_empty())
            .then(|| of(&array))
            .into())
    }
    fn length(array: &Array) -> i64 {
        array.items.len() as i64
    }

    if args.first()?.family() != Family::Text {
        return None;
    }
    let (returns, body): (_, fn(&Args) -> Result<ScalarValue>) = match (name, args.len()) {
        ("array_to_string", 2) => (TEXT, |args| {
            Ok(Vec::from_iter(array(args).items.into_iter().flatten())
                .join(&args.text(1))
                .into())
        }),
        ("array_remove", 2) => (TEXT, |args| {
            Ok(Array::text_of(
                array(args)
                    .items
                    .into_iter()
                    .flatten()
                    .filter(|item| *item != args.text(1)),
            )
            .into())
        }),
        ("array_lower", 2) => (SqlType::Integer, |args| {
            bound(args, |array| array.first_subscript)
        }),
        ("array_upper", 2) => (SqlType::Integer, |args| {
            bound(args, |array| array.first_subscript + length(array) - 1)
        }),
        ("array_length", 2) => (SqlType::Integer, |args| bound(args, length)),
        _ => return None,
    };
    Some(call(
        LeaderFunction::new(name, returns, body),
        args.to_vec(),
    ))
}

/// Likewise, for the functions that stand behind the syntax of arrays.
pub(super) fn array_helper(name: &str, args: &[Typed]) -> Option<Result<Typed>> {
    let (returns, body): (_, fn(&Args) -> Result<ScalarValue>) = match name {
        ITEM if matches!(args, [array, subscript] if array.family() == Family::Text && subscript.family() == Family::Integer) => {
            (TEXT, |args| {
                Ok(Array::parse(&args.text(0)).get(args.integer(1)?).into())
            })
        }
        NTH => (TEXT, |args| {
            let array = Array::parse(&args.text(0));
            Ok(array
                .get(array.first_subscript + args.integer(1)? - 1)
                .into())
        }),
        NTH_SUBSCRIPT => (SqlType::Integer, |args| {
            Ok((Array::parse(&args.text(0)).first_subscript + args.integer(1)? - 1).into())
        }),
        EXPANDED_ROWS => (SqlType::Integer, |args| {
            match Array::parse(&args.text(0)).items.len() {
                rows @ ..=MAX_ARRAY_ROWS => Ok((rows as i64).into()),
                _ => Err(SqlError::new(
                    SqlState::ProgramLimitExceeded,
                    format!("an array can be expanded to at most {MAX_ARRAY_ROWS} rows"),
                )),
            }
        }),
        CONTAINS => (SqlType::Boolean, |args| {
            let items = Array::parse(&args.text(0)).items;
            let is_found = items.contains(&Some(args.text(1)));
            Ok((is_found || !items.contains(&None))
                .then_some(is_found)
                .into())
        }),
        ITEM_TEXT => {
            let function = LeaderFunction::new(name, TEXT, |args| {
                Ok(if args.is_null(0) {
                    "NULL".to_owned()
                } else {
                    Array::item_text(&args.text(0))
                }
                .into())
            });
            return Some(
                exactly(args.to_vec())
                    .and_then(|[item]| call(function.needing(0), vec![item.into_text()?])),
            );
        }
        _ => return None,
    };
    let value = call(LeaderFunction::new(name, returns, body), args.to_vec());
    // An item has no type of its own, and takes that of whatever it meets.
    Some(value.map(|value| match returns {
        TEXT => Typed {
            origin: Origin::Quoted,
            ..value
        },
        _ => value,
    }))
}
