//! The binder as functions see it.

use alluvium_core::Result;
use alluvium_syntax::{Expr, Name, Window};

use super::Binder;
use super::naming::default_name;
use crate::binding::{Binding, Finish, Lambda, Over};
use crate::scope::{Column, Scope};
use crate::{Env, Value};

impl Binding for Binder<'_> {
    fn env(&self) -> Env {
        self.env
    }

    fn serial(&self) -> usize {
        Binder::serial(self)
    }

    fn expr(&self, expr: &Expr, scope: &Scope) -> Result<Value> {
        Binder::expr(self, expr, scope)
    }

    fn name_of(&self, expr: &Expr) -> String {
        default_name(expr)
    }

    fn star(&self, qualifier: &[String], except: &[Name], scope: &Scope) -> Result<Vec<Column>> {
        Binder::star(self, qualifier, except, scope)
    }

    fn lambda(&self, expr: &Expr, types: &[Value], scope: &Scope, finish: Finish) -> Result<Lambda> {
        Binder::lambda(self, expr, types, scope, finish)
    }

    fn over(&self, window: &Window, scope: &Scope) -> Result<Over> {
        Binder::over(self, window, scope)
    }
}
