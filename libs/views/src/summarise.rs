//! Lowering an aggregate: to running totals where all its functions allow that, and otherwise to groups that are recomputed.

use alluvium_core::Result;
use alluvium_sql::Value;
use arrow::datatypes::{DataType, Field};
use datafusion::common::DFSchema;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{self as df, Expr, ExprSchemable, lit};
use itertools::Itertools;

use crate::exact::{self, Spread};
use crate::graph::{Id, Kind, Op, Recipe, Total};
use crate::lower::{Graph, Lowered, names_of};
use crate::plans::{self, column};

/// An aggregate that follows from totals.
struct Call {
    form: Form,
    /// NULL in the rows that its FILTER leaves out.
    values: Vec<Expr>,
    is_distinct: bool,
    returns: DataType,
}

#[derive(Clone, Copy)]
enum Form {
    Total(Kind),
    /// A variance or a covariance. It has two values either way.
    Spread(Spread),
}

impl Graph {
    pub fn aggregate(&mut self, plan: &df::Aggregate) -> Result<Lowered> {
        let input = self.lower(&plan.input, None)?;
        let keys = input.translate_all(&plan.group_expr, plan.input.schema())?;
        let calls = input.translate_all(&plan.aggr_expr, plan.input.schema())?;
        let (input, is_of_sessions) = (self.narrow(input)?.id, std::mem::take(&mut self.has_sessions));
        let schema = self.schema_of(input)?;
        let forms = calls.iter().map(|call| as_totals(call, &schema)).collect::<Result<Option<Vec<_>>>>()?;
        match forms.filter(|_| !is_of_sessions) {
            Some(forms) if forms.iter().any(|call| call.is_distinct) => return self.with_distinct(input, keys, forms),
            Some(forms) => return self.totals(input, keys, forms),
            None => {}
        }
        let Lowered { id, names: keys } = self.compute(input, keys, true)?;
        let mut columns: Vec<_> =
            self.nodes[id].columns.iter().filter(|field| keys.contains(field.name())).cloned().collect();
        let mut named = Vec::new();
        for call in calls {
            let field = self.field(&call.get_type(&schema)?);
            named.push(call.alias(field.name()));
            columns.push(field);
        }
        let names = names_of(&columns);
        let id = match is_of_sessions {
            true => self.push(Op::Summary { input: id, keys, calls: named }, columns),
            false => self.store(id, keys, Recipe::Groups(named), columns),
        };
        Ok(Lowered { id, names })
    }

    /// Each DISTINCT value is counted by itself first. The totals then read those values and the input's rows as one union.
    fn with_distinct(&mut self, input: Id, keys: Vec<Expr>, mut calls: Vec<Call>) -> Result<Lowered> {
        let slots = calls.iter().flat_map(|call| call.values.iter().map(|value| (call.is_distinct, value.clone())));
        let (slots, width) = (slots.unique().collect_vec(), keys.len());
        let shared =
            self.compute(input, keys.into_iter().chain(slots.iter().map(|(_, value)| value.clone())).collect(), false)?;
        let own = self.nodes[shared.id].columns.clone();
        let columns = own.iter().map(|field| self.field(field.data_type())).collect_vec();
        let nulls = own.iter().map(|field| Ok(Value::null(field.data_type())?.expr)).collect::<Result<Vec<_>>>()?;
        let (mut plain, mut branches) = (plans::columns(&own), Vec::new());
        for place in slots.iter().positions(|(is_distinct, _)| *is_distinct).map(|slot| width + slot) {
            let pairs = self.totals(
                shared.id,
                plans::named(&[&shared.names[..width], &shared.names[place..=place]].concat()),
                Vec::new(),
            )?;
            let mut exprs = [&plans::named(&pairs.names[..width])[..], &nulls[width..]].concat();
            (exprs[place], plain[place]) = (column(&pairs.names[width]), nulls[place].clone());
            branches.push(self.push(Op::Project { input: pairs.id, exprs }, columns.clone()));
        }
        if slots.iter().any(|(is_distinct, _)| !is_distinct) {
            branches.push(self.push(Op::Project { input: shared.id, exprs: plain }, columns.clone()));
        }
        for Call { values, is_distinct, .. } in &mut calls {
            for value in values {
                let slot = slots.iter().position(|(distinct, own)| distinct == is_distinct && own == value);
                *value = column(columns[width + slot.unwrap_or_default()].name());
            }
        }
        let union = self.push(Op::Union(branches), columns.clone());
        self.totals(union, plans::columns(&columns[..width]), calls)
    }

    /// A projection of the keys and values, the totals themselves, and a projection of the keys and results.
    fn totals(&mut self, input: Id, keys: Vec<Expr>, calls: Vec<Call>) -> Result<Lowered> {
        let (mut totals, schema) = (Vec::new(), self.schema_of(input)?);
        self.total(&mut totals, Kind::Count, &[lit(true)], &DataType::Int64);
        let results =
            calls.into_iter().map(|call| self.result(&mut totals, call, &schema)).collect::<Result<Vec<_>>>()?;

        let values =
            totals.iter().skip(1).flat_map(|total| &total.values).unique().filter(|value| !keys.contains(value));
        let exprs = keys.iter().chain(values).cloned().collect_vec();
        let Lowered { id, names } = self.compute(input, exprs.clone(), false)?;
        let places: foldhash::HashMap<_, _> = exprs.iter().zip(&names).rev().collect();
        for value in totals.iter_mut().skip(1).flat_map(|total| &mut total.values) {
            *value = column(places[&*value]);
        }
        let key_columns = self.nodes[id].columns[..keys.len()].to_vec();
        let columns = key_columns.iter().cloned().chain(totals.iter().map(|total| total.field.clone())).collect();
        let stored = self.store(id, names_of(&key_columns), Recipe::Totals(totals), columns);
        self.compute(stored, [plans::columns(&key_columns), results].concat(), false)
    }

    /// Adds the totals that a call needs, and gives its result.
    fn result(&mut self, totals: &mut Vec<Total>, call: Call, input: &DFSchema) -> Result<Expr> {
        let (Call { form, values, returns, .. }, count) = (call, DataType::Int64);
        let mut total =
            |kind, values: &[Expr], stored: &DataType| column(self.total(totals, kind, values, stored).name());
        Ok(match form {
            Form::Total(kind @ (Kind::Sum | Kind::Exact)) => {
                let sum = match kind {
                    Kind::Exact => exact::rounded(total(kind, &values, &DataType::Binary)).expr,
                    _ => total(kind, &values, &returns),
                };
                // A sum is NULL again once its last value has gone.
                plans::only_if(total(Kind::Count, &values, &count).gt(lit(0_i64)), sum, &returns)?
            }
            Form::Total(kind @ Kind::At { is_max, .. }) => {
                let key = self.field(&values[1].get_type(input)?);
                let (extreme, field) = (if is_max { Kind::Max } else { Kind::Min }, self.field(&returns));
                totals.push(Total { kind: extreme, values: values[1..].to_vec(), field: key });
                totals.push(Total { kind, values, field: field.clone() });
                column(field.name())
            }
            Form::Total(kind) => total(kind, &values, &returns),
            Form::Spread(spread) => {
                let [x, y] = [&values[..1], &values[1..]].map(|value| total(Kind::Exact, value, &DataType::Binary));
                spread.of(
                    total(Kind::Count, &values[..1], &count),
                    [x, y, total(Kind::Products, &values, &DataType::Binary)],
                )
            }
        })
    }

    /// The column of a total, which is added unless an equal one is there.
    fn total(&mut self, totals: &mut Vec<Total>, kind: Kind, values: &[Expr], stored: &DataType) -> Field {
        if let Some(known) = totals.iter().find(|total| total.kind == kind && total.values == values) {
            return known.field.clone();
        }
        let field = self.field(stored);
        totals.push(Total { kind, values: values.to_vec(), field: field.clone() });
        field
    }
}

fn as_totals(expr: &Expr, input: &DFSchema) -> Result<Option<Call>> {
    let Expr::AggregateFunction(call) = expr else { return Ok(None) };
    let (params, returns, mut values) = (&call.params, expr.get_type(input)?, call.params.args.clone());
    let spread = |is_sample, is_root| Form::Spread(Spread { is_sample, is_root });
    let form = match (call.func.name(), &params.args[..], &params.order_by[..]) {
        ("count", [value], _) => {
            if value.as_literal().is_some_and(|constant| !constant.is_null()) {
                values[0] = lit(true);
            }
            Form::Total(Kind::Count)
        }
        ("sum", [_], _) => Form::Total(if returns == DataType::Float64 { Kind::Exact } else { Kind::Sum }),
        ("min", [_], _) if !returns.is_nested() => Form::Total(Kind::Min),
        ("max", [_], _) if !returns.is_nested() => Form::Total(Kind::Max),
        // `max_by` and `min_by`.
        (name @ ("first_value" | "last_value"), [_], [key]) if params.null_treatment.is_none() => {
            let (terms, key_type) =
                (params.filter.iter().flat_map(|filter| split_conjunction(filter)), key.expr.get_type(input)?);
            if !terms.into_iter().contains(&key.expr.clone().is_not_null())
                || key_type.is_floating()
                || key_type.is_nested()
                || key_type.is_null()
            {
                return Ok(None);
            }
            values.push(key.expr.clone());
            let takes_first = name == "first_value";
            Form::Total(Kind::At { is_max: key.asc != takes_first, takes_first })
        }
        (name @ ("var" | "var_pop" | "stddev" | "stddev_pop"), [value], _) if !params.distinct => {
            values.push(value.clone());
            spread(!name.ends_with("_pop"), name.starts_with("stddev"))
        }
        (name @ ("covar_samp" | "covar_pop"), [x, y], _) if !params.distinct => {
            let paired = |own: &Expr, other: &Expr| plans::only_if(other.clone().is_not_null(), own.clone(), &returns);
            values = vec![paired(x, y)?, paired(y, x)?];
            spread(name == "covar_samp", false)
        }
        _ => return Ok(None),
    };
    if let Some(filter) = &params.filter {
        let chosen = |value: &Expr| plans::only_if((**filter).clone(), value.clone(), &value.get_type(input)?);
        values = values.iter().map(chosen).collect::<Result<_>>()?;
    }
    let is_distinct = params.distinct && matches!(form, Form::Total(Kind::Count | Kind::Sum | Kind::Exact));
    Ok(Some(Call { form, values, is_distinct, returns }))
}
