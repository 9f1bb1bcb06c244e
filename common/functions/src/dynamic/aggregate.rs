//! MIN, MAX, SUM and AVG of SUPER values, whose results are SUPER too.
//!
//! The first two go by the order of ORDER BY. The others skip whatever is no number.

use std::cell::Cell;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field, FieldRef, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility,
};
use slipher_common::SqlError;
use slipher_common::json::Json;

use super::key::key_of;
use super::number::Number;
use crate::aggregate::Frames;
use crate::arithmetic::Op;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Fold {
    Min,
    Max,
    Sum,
    Avg,
}

/// What the aggregate `name` is for a SUPER argument, if that is a function of its own.
pub fn super_aggregate(name: &str) -> Option<Arc<AggregateUDF>> {
    let fold = match name {
        "min" => Fold::Min,
        "max" => Fold::Max,
        "sum" => Fold::Sum,
        "avg" => Fold::Avg,
        _ => return None,
    };
    Some(Arc::new(AggregateUDF::from(Function {
        fold,
        name: format!("super_{name}"),
        signature: Signature::exact(vec![DataType::LargeBinary], Volatility::Immutable),
    })))
}

/// By the name that it has in a plan.
pub fn named_aggregate(name: &str) -> Option<Arc<AggregateUDF>> {
    super_aggregate(name.strip_prefix("super_")?)
}

pub fn is_aggregate(function: &AggregateUDF) -> bool {
    function.inner().is::<Function>()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function {
    fold: Fold,
    name: String,
    signature: Signature,
}

impl AggregateUDFImpl for Function {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::LargeBinary)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let field = |part, data_type| Field::new(format!("{}[{part}]", args.name), data_type, true);
        let fields = [
            field("value", DataType::LargeBinary),
            field("count", DataType::Int64),
        ];
        Ok(fields.map(Arc::new).into())
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Folding {
            fold: self.fold,
            total: Partial::Nothing,
        }))
    }
}

/// The result for some rows.
#[derive(Clone, Debug, Default)]
enum Partial {
    #[default]
    Nothing,
    /// A key, then the value, which decides between equal ones whatever the order of the rows.
    Extreme((Vec<u8>, Vec<u8>)),
    Total(Number, i64),
}

impl Fold {
    fn read(self, value: Option<&[u8]>, count: i64) -> Partial {
        let partial = value.and_then(|value| match self {
            Self::Min | Self::Max => Some(Partial::Extreme((key_of(Json(value)), value.to_vec()))),
            Self::Sum | Self::Avg => Some(Partial::Total(Number::of(Json(value))?, count)),
        });
        partial.unwrap_or_default()
    }

    fn add(self, total: &mut Partial, more: &Partial) -> Result<()> {
        *total = match (&*total, more) {
            (Partial::Nothing, _) => more.clone(),
            (Partial::Extreme(old), Partial::Extreme(new))
                if (new < old) == (self == Self::Min) =>
            {
                more.clone()
            }
            (&Partial::Total(a, rows), &Partial::Total(b, more_rows)) => {
                Partial::Total(a.apply(Op::Add, b)?, rows + more_rows)
            }
            _ => return Ok(()),
        };
        Ok(())
    }
}

impl Partial {
    fn result(self, divides: bool) -> Result<(ScalarValue, i64)> {
        let (value, count) = match self {
            Partial::Nothing => (None, 0),
            Partial::Extreme((_, value)) => (Some(value), 1),
            Partial::Total(total, count) => {
                let mut value = Vec::new();
                total
                    .shared_among(if divides { count } else { 1 })
                    .write(&mut value)?;
                (Some(value), count)
            }
        };
        Ok((ScalarValue::LargeBinary(value), count))
    }
}

/// The aggregate with this name in a plan, over each of a window's frames.
pub(crate) fn over(name: &str, values: &ArrayRef, frames: impl Frames) -> Result<ArrayRef> {
    let fold =
        named_aggregate(name).and_then(|udf| Some(udf.inner().downcast_ref::<Function>()?.fold));
    let fold = fold.ok_or_else(|| SqlError::internal(format_args!("{name} is no aggregate")))?;
    let values = values.as_binary::<i64>();
    let of_row = |row| fold.read(values.is_valid(row).then(|| values.value(row)), 1);
    let failure = Cell::new(None);
    let totals = frames.fold(of_row, |mut total, more| {
        if let Err(error) = fold.add(&mut total, &more) {
            failure.set(Some(error));
        }
        total
    });
    failure.take().map_or(Ok(()), Err)?;
    let results = totals
        .into_iter()
        .map(|total| Ok(total.result(fold == Fold::Avg)?.0));
    ScalarValue::iter_to_array(results.collect::<Result<Vec<_>>>()?)
}

#[derive(Debug)]
struct Folding {
    fold: Fold,
    total: Partial,
}

impl Accumulator for Folding {
    fn update_batch(&mut self, args: &[ArrayRef]) -> Result<()> {
        for value in args[0].as_binary::<i64>() {
            let row = self.fold.read(value, 1);
            self.fold.add(&mut self.total, &row)?;
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let counts = states[1].as_primitive::<Int64Type>().values();
        for (value, &count) in states[0].as_binary::<i64>().iter().zip(counts) {
            self.fold
                .add(&mut self.total, &self.fold.read(value, count))?;
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let (value, count) = self.total.clone().result(false)?;
        Ok(vec![value, count.into()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.total.clone().result(self.fold == Fold::Avg)?.0)
    }

    fn size(&self) -> usize {
        let held = match &self.total {
            Partial::Extreme((key, value)) => key.capacity() + value.capacity(),
            Partial::Nothing | Partial::Total(..) => 0,
        };
        size_of_val(self) + held
    }
}
