//! Lowering an aggregate: to running totals where all its functions allow that, and otherwise to groups that are recomputed.

use alluvium_api::Result;
use alluvium_sql::Value;
use arrow::datatypes::{DataType, Field};
use datafusion::logical_expr::{self as df, Expr, lit};

use crate::exact;
use crate::graph::{Id, Recipe};
use crate::lower::{Graph, Lowered, names_of};
use crate::plans::{self, column};
use crate::totals::{Kind, Total};

impl Graph {
    pub fn aggregate(&mut self, plan: &df::Aggregate) -> Result<Lowered> {
        let input = self.lower(&plan.input, None)?;
        let keys = input.translate_all(&plan.group_expr, plan.input.schema())?;
        let calls = input.translate_all(&plan.aggr_expr, plan.input.schema())?;
        let input = self.narrow(input)?;
        self.group(input.id, keys, calls)
    }

    /// The result's columns are the keys and then the calls.
    pub fn group(&mut self, input: Id, keys: Vec<Expr>, calls: Vec<Expr>) -> Result<Lowered> {
        let types = calls.iter().map(|call| self.type_of(input, call)).collect::<Result<Vec<_>>>()?;
        let parts = calls.iter().zip(&types).map(|(call, returns)| self.as_total(input, call, returns));
        if let Some(parts) = parts.collect::<Result<Option<Vec<_>>>>()? {
            return self.totals(input, keys, parts.into_iter().zip(types).collect());
        }
        let Lowered { id, names: keys } = self.compute(input, keys, true)?;
        let mut columns: Vec<_> =
            self.nodes[id].columns.iter().filter(|field| keys.contains(field.name())).cloned().collect();
        let results: Vec<_> = types.iter().map(|returns| self.field(returns)).collect();
        let calls = calls.into_iter().zip(&results).map(|(call, field)| call.alias(field.name())).collect();
        columns.extend(results);
        Ok(Lowered { names: names_of(&columns), id: self.store(id, keys, Recipe::Groups(calls), columns) })
    }

    /// The kind of total that a call is, and the value that it takes from each row.
    fn as_total(&self, input: Id, call: &Expr, returns: &DataType) -> Result<Option<(Kind, Expr)>> {
        let Expr::AggregateFunction(call) = call else { return Ok(None) };
        let [value] = &call.params.args[..] else { return Ok(None) };
        let kind = match (call.func.name(), call.params.distinct) {
            ("count", false) => Kind::Count,
            ("sum", false) if *returns == DataType::Float64 => Kind::Exact,
            ("sum", false) => Kind::Sum,
            ("min", _) if !returns.is_nested() => Kind::Min,
            ("max", _) if !returns.is_nested() => Kind::Max,
            _ => return Ok(None),
        };
        let value = match value.as_literal() {
            Some(constant) if kind == Kind::Count && !constant.is_null() => Value::literal(true),
            _ => Value::new(value.clone(), self.type_of(input, value)?),
        };
        let null = Value::null(&value.data_type)?;
        Ok(Some(match &call.params.filter {
            Some(filter) => (kind, Value::case(vec![((**filter).clone(), value)], null).expr),
            None => (kind, value.expr),
        }))
    }

    /// A projection of the keys and values, the totals themselves, and a projection of the results.
    fn totals(&mut self, input: Id, keys: Vec<Expr>, calls: Vec<((Kind, Expr), DataType)>) -> Result<Lowered> {
        let mut totals = Vec::new();
        self.total(&mut totals, Kind::Count, &lit(true), &DataType::Int64);
        let mut results = Vec::new();
        for ((kind, value), returns) in calls {
            let stored = if kind == Kind::Exact { DataType::Binary } else { returns.clone() };
            let total = column(self.total(&mut totals, kind, &value, &stored).name());
            let total = if kind == Kind::Exact { exact::rounded(total) } else { Value::new(total, returns.clone()) };
            results.push(if matches!(kind, Kind::Sum | Kind::Exact) {
                // A sum is NULL again once its last value has gone.
                let count = column(self.total(&mut totals, Kind::Count, &value, &DataType::Int64).name());
                Value::case(vec![(count.gt(lit(0_i64)), total)], Value::null(&returns)?).expr
            } else {
                total.expr
            });
        }

        let mut exprs = keys.clone();
        for total in totals.iter().skip(1) {
            exprs.extend((!exprs.contains(&total.value)).then(|| total.value.clone()));
        }
        let Lowered { id, names } = self.compute(input, exprs.clone(), false)?;
        for total in totals.iter_mut().skip(1) {
            total.value =
                exprs.iter().position(|expr| *expr == total.value).map_or(lit(true), |place| column(&names[place]));
        }
        let key_columns = self.nodes[id].columns[..keys.len()].to_vec();
        let columns = key_columns.iter().cloned().chain(totals.iter().map(|total| total.field.clone())).collect();
        let stored = self.store(id, names_of(&key_columns), Recipe::Totals(totals), columns);
        self.compute(stored, [plans::columns(&key_columns), results].concat(), false)
    }

    /// The column of a total, which is added unless an equal one is there.
    fn total(&mut self, totals: &mut Vec<Total>, kind: Kind, value: &Expr, stored: &DataType) -> Field {
        if let Some(known) = totals.iter().find(|total| total.kind == kind && total.value == *value) {
            return known.field.clone();
        }
        let field = self.field(stored);
        totals.push(Total { kind, value: value.clone(), field: field.clone() });
        field
    }
}
