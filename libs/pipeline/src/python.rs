//! The functions and sources in Python that a definition brings.

use std::sync::Arc;

use alluvium_api::v1::{Definition, PythonFunction};
use alluvium_core::Result;
use alluvium_core::python::Function;
use alluvium_syntax::Parser;

pub(crate) fn find<'a>(definition: &'a Definition, name: &str, is_source: bool) -> Option<&'a PythonFunction> {
    definition.functions.iter().find(|function| function.name == name && function.is_source == is_source)
}

pub(crate) fn unpack(function: &PythonFunction) -> Result<Arc<Function>> {
    let secret = |name: &String| name.split_once('/').map(|(scope, key)| (scope.to_owned(), key.to_owned()));
    Ok(Arc::new(Function {
        label: function.label.clone(),
        digest: function.digest.clone(),
        code: function.code.clone(),
        returns: Parser::fragment(&function.label, &function.returns, Parser::data_type)?,
        is_deterministic: function.deterministic,
        secrets: function.secrets.iter().filter_map(secret).collect(),
    }))
}

#[derive(Debug, Clone)]
pub struct PythonSource {
    pub(crate) packed: Arc<PythonFunction>,
    pub function: Arc<Function>,
}

impl PythonSource {
    pub(crate) fn new(packed: PythonFunction) -> Result<Self> {
        Ok(Self { function: unpack(&packed)?, packed: packed.into() })
    }
}

impl PartialEq for PythonSource {
    fn eq(&self, other: &Self) -> bool {
        self.function == other.function
    }
}
