//! From DataFusion's logical plan to the operators that have rules.

use alluvium_core::{Error, Result, rows};
use arrow::datatypes::{DataType, Field};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, JoinType};
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{self as df, Expr, ExprSchemable, FetchType, LogicalPlan, SkipType, SortExpr, lit};
use datafusion::optimizer::{Analyzer, Optimizer, OptimizerContext};

use crate::clock;
use crate::graph::{Feed, Id, Join, Node, Op, Recipe, Stored};
use crate::plans::{self, column};

/// The graph of a query, whose last node is its output. An error of the kind `Invalid` names what has no rule.
pub(crate) fn lower(plan: LogicalPlan, feeds: &[Feed]) -> Result<Vec<Node>> {
    let plan = optimise(plan)?;
    let with = |feeds: &[Feed]| {
        let mut graph = Graph { feeds: feeds.to_vec(), ..Graph::default() };
        let output = graph.lower(&plan, None)?;
        graph.compute(output.id, plans::named(&output.names), false).map(|_| graph)
    };
    let graph = with(feeds)?;
    // To wait for the watermark gains nothing if the query revises its rows all the same.
    let is_in_vain = graph.nodes.iter().any(Node::waits) && !graph.only_appends(graph.nodes.len() - 1);
    Ok(if is_in_vain { with(&[])? } else { graph }.nodes)
}

/// Finds the keys of joins, and drops the columns that are not needed.
fn optimise(plan: LogicalPlan) -> Result<LogicalPlan> {
    let plan = Analyzer::new().execute_and_check(plan, &ConfigOptions::default(), |_, _| {})?;
    Ok(Optimizer::with_rules(alluvium_sql::optimise::rules(true)).optimize(
        plan,
        &OptimizerContext::new(),
        |_, _| {},
    )?)
}

#[derive(Default)]
pub(crate) struct Graph {
    pub nodes: Vec<Node>,
    /// For each source. Empty if watermarks are to have no effect.
    pub feeds: Vec<Feed>,
    /// The last node gives closed sessions, and their aggregate is yet to come.
    pub has_sessions: bool,
    names: usize,
    stored: usize,
}

/// A plan as a node, with the name there of each of the plan's columns. The node may have more.
pub(crate) struct Lowered {
    pub id: Id,
    pub names: Vec<String>,
}

/// The rows that OFFSET skips, and those that LIMIT then takes.
type Limit = (usize, Option<usize>);

impl Lowered {
    /// An expression over the plan's columns, as one over the node's.
    pub fn translate(&self, expr: &Expr, schema: &DFSchema) -> Result<Expr> {
        let translated = expr.clone().transform_up(|expr| match expr {
            Expr::Column(own) => Ok(Transformed::yes(column(&self.names[schema.index_of_column(&own)?]))),
            Expr::Alias(alias) => Ok(Transformed::yes(*alias.expr)),
            other => Ok(Transformed::no(other)),
        });
        Ok(translated?.data)
    }

    pub fn translate_all(&self, exprs: &[Expr], schema: &DFSchema) -> Result<Vec<Expr>> {
        exprs.iter().map(|expr| self.translate(expr, schema)).collect()
    }
}

impl Graph {
    /// `limit` is on its way down to the sort that it belongs to.
    pub fn lower(&mut self, plan: &LogicalPlan, limit: Option<Limit>) -> Result<Lowered> {
        match plan {
            LogicalPlan::Projection(projection) => {
                let input = self.lower(&projection.input, limit)?;
                let exprs = input.translate_all(&projection.expr, projection.input.schema())?;
                match exprs.iter().map(|expr| Some(expr.try_as_col()?.name.clone())).collect() {
                    Some(names) => Ok(Lowered { names, ..input }),
                    None => self.compute(input.id, exprs, false),
                }
            }
            LogicalPlan::SubqueryAlias(alias) => self.lower(&alias.input, limit),
            LogicalPlan::Sort(sort) => {
                let input = self.lower(&sort.input, None)?;
                let key = |key: &SortExpr| Ok(key.with_expr(input.translate(&key.expr, sort.input.schema())?));
                let order = sort.expr.iter().map(key).collect::<Result<_>>()?;
                self.sorted(input, order, limit)
            }
            _ if limit.is_some() => {
                let input = self.lower(plan, None)?;
                self.sorted(input, Vec::new(), limit)
            }
            LogicalPlan::Limit(limit) => match (limit.get_skip_type()?, limit.get_fetch_type()?) {
                (SkipType::Literal(skip), FetchType::Literal(fetch)) => self.lower(&limit.input, Some((skip, fetch))),
                _ => Err(Error::invalid("its LIMIT is not a constant")),
            },
            LogicalPlan::Filter(filter) => {
                let input = self.lower(&filter.input, None)?;
                let condition = input.translate(&filter.predicate, filter.input.schema())?;
                Ok(Lowered { id: self.filter(input.id, condition), ..input })
            }
            LogicalPlan::TableScan(_) | LogicalPlan::EmptyRelation(_) | LogicalPlan::Values(_) => self.leaf(plan),
            LogicalPlan::Unnest(unnest) => self.explode(unnest),
            LogicalPlan::Union(union) => self.union(union),
            LogicalPlan::Join(join) => self.join(join),
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate),
            LogicalPlan::Window(window) => self.window(window),
            _ => Err(Error::invalid("it has a step that has no rule for changes")),
        }
    }

    pub fn field(&mut self, data_type: &DataType) -> Field {
        self.names += 1;
        rows::field(format!("v{}", self.names), data_type.clone())
    }

    pub fn push(&mut self, op: Op, columns: Vec<Field>) -> Id {
        self.nodes.push(Node { op, columns });
        self.nodes.len() - 1
    }

    pub fn store(&mut self, input: Id, keys: Vec<String>, recipe: Recipe, columns: Vec<Field>) -> Id {
        self.stored += 1;
        self.push(Op::Stored(Stored { input, number: self.stored - 1, keys, recipe }), columns)
    }

    pub fn schema_of(&self, id: Id) -> Result<DFSchema> {
        Ok(DFSchema::try_from(rows::schema(self.nodes[id].columns.clone()))?)
    }

    /// A projection with a new column for each expression, perhaps after the input's own.
    pub fn compute(&mut self, input: Id, exprs: Vec<Expr>, keeps_input: bool) -> Result<Lowered> {
        let mut columns = if keeps_input { self.nodes[input].columns.clone() } else { Vec::new() };
        let (mut all, mut names) = (plans::columns(&columns), Vec::new());
        let schema = self.schema_of(input)?;
        for expr in exprs {
            let field = self.field(&expr.get_type(&schema)?);
            names.push(field.name().clone());
            columns.push(field);
            all.push(expr);
        }
        Ok(Lowered { id: self.push(Op::Project { input, exprs: all }, columns), names })
    }

    /// Drops the columns that the plan does not have, before rows are held or stored. At least one is left.
    pub fn narrow(&mut self, input: Lowered) -> Result<Lowered> {
        let own = &self.nodes[input.id].columns;
        let kept: Vec<_> = own.iter().filter(|field| input.names.contains(field.name())).cloned().collect();
        let id = match kept.len() {
            0 => self.compute(input.id, vec![lit(true)], false)?.id,
            count if count == own.len() => input.id,
            _ => self.push(Op::Project { input: input.id, exprs: plans::columns(&kept) }, kept),
        };
        Ok(Lowered { id, ..input })
    }

    fn leaf(&mut self, plan: &LogicalPlan) -> Result<Lowered> {
        let fields = plan.schema().fields();
        let columns: Vec<_> = fields.iter().map(|field| self.field(field.data_type())).collect();
        let index = match plan {
            LogicalPlan::TableScan(scan) => {
                scan.table_name.table().strip_prefix("source").and_then(|index| index.parse().ok())
            }
            _ => None,
        };
        let op = match index {
            Some(index) => Op::Source { index, names: fields.iter().map(|field| field.name().clone()).collect() },
            None => {
                let own = plan.schema().columns().into_iter().map(Expr::Column);
                Op::Constant(Box::new(plans::project(plan.clone(), own, &columns)?))
            }
        };
        Ok(Lowered { names: names_of(&columns), id: self.push(op, columns) })
    }

    fn filter(&mut self, input: Id, condition: Expr) -> Id {
        let Some(condition) = self.keep_best(input, condition) else { return input };
        self.push(Op::Filter { input, condition }, self.nodes[input].columns.clone())
    }

    fn sorted(&mut self, input: Lowered, order: Vec<SortExpr>, limit: Option<Limit>) -> Result<Lowered> {
        let Lowered { mut id, names } = self.narrow(input)?;
        let columns = self.nodes[id].columns.clone();
        let Some((skip, fetch)) = limit else {
            return Ok(Lowered { id: self.push(Op::Sort { input: id, order }, columns), names });
        };
        if let Some(fetch) = fetch {
            id = self.store(
                id,
                Vec::new(),
                Recipe::Top { order: order.clone(), count: skip.saturating_add(fetch) },
                columns.clone(),
            );
        }
        if skip > 0 {
            id = self.store(id, Vec::new(), Recipe::Skip { order, count: skip }, columns);
        }
        Ok(Lowered { id, names })
    }

    fn explode(&mut self, unnest: &df::Unnest) -> Result<Lowered> {
        let [(place, _)] = unnest.list_type_columns[..] else {
            return Err(Error::invalid("it explodes several arrays at once"));
        };
        let Lowered { id, mut names } = self.lower(&unnest.input, None)?;
        // The array gets a name of its own, since another of the plan's columns may stand for it unexploded.
        let array = self.compute(id, vec![column(&names[place])], true)?;
        names[place].clone_from(&array.names[0]);
        let input = self.narrow(Lowered { id: array.id, names })?;
        let (column, mut columns) = (input.names[place].clone(), self.nodes[input.id].columns.clone());
        for field in columns.iter_mut().filter(|field| *field.name() == column) {
            field.set_data_type(unnest.schema.field(place).data_type().clone());
        }
        Ok(Lowered {
            id: self.push(Op::Explode { input: input.id, column, options: unnest.options.clone() }, columns),
            ..input
        })
    }

    fn union(&mut self, union: &df::Union) -> Result<Lowered> {
        let columns: Vec<_> = union.schema.fields().iter().map(|field| self.field(field.data_type())).collect();
        let mut inputs = Vec::new();
        for input in &union.inputs {
            let Lowered { id, names } = self.lower(input, None)?;
            inputs.push(self.push(Op::Project { input: id, exprs: plans::named(&names) }, columns.clone()));
        }
        Ok(Lowered { names: names_of(&columns), id: self.push(Op::Union(inputs), columns) })
    }

    fn join(&mut self, plan: &df::Join) -> Result<Lowered> {
        let left = self.lower(&plan.left, None).and_then(|left| self.narrow(left))?;
        let right = self.lower(&plan.right, None).and_then(|right| self.narrow(right))?;
        let both = Lowered { id: left.id, names: [&left.names[..], &right.names].concat() };
        let schema = df::build_join_schema(plan.left.schema(), plan.right.schema(), &JoinType::Inner)?;
        let pair = |(ours, theirs): &(Expr, Expr)| {
            Ok((left.translate(ours, plan.left.schema())?, right.translate(theirs, plan.right.schema())?))
        };
        let mut join = Join {
            left: left.id,
            right: right.id,
            kind: plan.join_type,
            on: plan.on.iter().map(pair).collect::<Result<_>>()?,
            filter: plan.filter.as_ref().map(|filter| both.translate(filter, &schema)).transpose()?,
            nulls: plan.null_equality,
        };
        let id = match plan.join_type {
            JoinType::Inner => {
                let terms = join.filter.take().map(split_conjunction_owned).unwrap_or_default();
                let (timed, others): (Vec<_>, Vec<_>) = terms.into_iter().partition(clock::is_in);
                let id = self.push_join(Join { filter: conjunction(others), ..join });
                conjunction(timed).map_or(id, |condition| self.filter(id, condition))
            }
            JoinType::Left | JoinType::Full | JoinType::LeftSemi | JoinType::LeftAnti => self.push_join(join),
            JoinType::Right | JoinType::RightSemi | JoinType::RightAnti => {
                self.push_join(join.mirrored(plan.join_type.swap()))
            }
            JoinType::LeftMark | JoinType::RightMark => return Err(Error::internal("a plan has a mark join")),
        };
        let names = match plan.join_type {
            JoinType::LeftSemi | JoinType::LeftAnti => left.names,
            JoinType::RightSemi | JoinType::RightAnti => right.names,
            _ => both.names,
        };
        Ok(Lowered { id, names })
    }

    fn push_join(&mut self, join: Join) -> Id {
        let mut columns = self.nodes[join.left].columns.clone();
        if !matches!(join.kind, JoinType::LeftSemi | JoinType::LeftAnti) {
            columns.extend(self.nodes[join.right].columns.clone());
        }
        self.push(self.timed(join), columns)
    }
}

pub(crate) fn names_of(fields: &[Field]) -> Vec<String> {
    fields.iter().map(|field| field.name().clone()).collect()
}
