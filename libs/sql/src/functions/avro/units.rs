//! The library resolves schemas without their logical types, and would read 1.50 as 0.0150 once a decimal has more places.
//! So the reader's schema is given the writer's units, and the values are converted afterwards.

use std::collections::HashMap;

use alluvium_core::{Error, Result};
use serde_json::Value as Json;

fn short(name: &Json) -> Option<&str> {
    name.as_str()?.rsplit('.').next()
}

/// The named types of a schema, by their full names.
#[derive(Default)]
struct Named<'a>(HashMap<String, &'a Json>);

/// The namespace that holds inside a schema, given that around it.
fn namespace<'a>(schema: &'a Json, around: &'a str) -> &'a str {
    let of_name = schema["name"].as_str().and_then(|name| Some(name.rsplit_once('.')?.0));
    of_name.or(schema["namespace"].as_str()).unwrap_or(around)
}

impl<'a> Named<'a> {
    fn add(&mut self, schema: &'a Json, around: &'a str) {
        let space = namespace(schema, around);
        self.0.extend(short(&schema["name"]).map(|name| (format!("{space}.{name}"), schema)));
        let fields = schema["fields"].as_array().into_iter().flatten().map(|field| &field["type"]);
        let inner = ["items", "values"].into_iter().filter_map(|key| schema.get(key));
        schema.as_array().into_iter().flatten().chain(fields).chain(inner).for_each(|inner| self.add(inner, space));
    }

    /// What a schema stands for if it is a name, and the namespace inside that.
    fn resolve(&self, schema: &'a Json, around: &str) -> (&'a Json, String) {
        let find = |name: &str| {
            [format!("{around}.{name}"), name.to_owned(), format!(".{name}")]
                .iter()
                .find_map(|name| self.0.get_key_value(name))
        };
        match schema.as_str().and_then(find) {
            Some((name, schema)) => (schema, name.rsplit_once('.').unwrap_or_default().0.to_owned()),
            None => (schema, namespace(schema, around).to_owned()),
        }
    }

    /// The branch of the writer's union that a reader's type takes its values from.
    fn partner(&self, own: &Json, branches: &'a [Json], space: &str) -> Option<&'a Json> {
        let names: Vec<_> = own["aliases"].as_array().into_iter().flatten().chain([&own["name"]]).map(short).collect();
        let is_same = |other: &Json| other["type"] == own["type"] && names.contains(&short(&other["name"]));
        // A date that became a timestamp, or bytes that became fixed.
        let is_decimal = |schema: &Json| schema["logicalType"].as_str().map(|name| name == "decimal");
        let is_like = |other: &Json| is_decimal(own).is_some() && is_decimal(own) == is_decimal(other);
        let find = |test: &dyn Fn(&Json) -> bool| branches.iter().find(|branch| test(self.resolve(branch, space).0));
        find(&is_same).or_else(|| find(&is_like))
    }

    fn walk(&self, reader: &mut Json, writer: &'a Json, around: &str) -> Result<bool> {
        let ((writer, space), mut is_changed) = (self.resolve(writer, around), false);
        if let Json::Array(branches) = reader {
            let written = writer.as_array().map_or(std::slice::from_ref(writer), Vec::as_slice);
            for branch in branches.iter_mut().filter(|branch| branch.is_object()) {
                if let Some(partner) = self.partner(branch, written, &space) {
                    is_changed |= self.walk(branch, partner, &space)?;
                }
            }
        } else if let Json::Array(branches) = writer {
            let partner = self.partner(reader, branches, &space).filter(|_| reader.is_object());
            return partner.map_or(Ok(false), |partner| self.walk(reader, partner, &space));
        } else if reader["fields"].is_array() {
            // Records match by their names without a namespace, where the library compares it too.
            if let Some(name) = short(&writer["name"]).filter(|name| short(&reader["name"]) == Some(name)) {
                let mut aliases = reader["aliases"].as_array().cloned().unwrap_or_default();
                aliases.push(format!("{space}.{name}").trim_start_matches('.').into());
                (reader["aliases"], is_changed) = (aliases.into(), true);
            }
            let written = writer["fields"].as_array().map_or(&[][..], Vec::as_slice);
            for field in reader["fields"].as_array_mut().into_iter().flatten().filter(|field| field.is_object()) {
                let is_same = |other: &&Json| {
                    other["name"] == field["name"]
                        || field["aliases"].as_array().is_some_and(|names| names.contains(&other["name"]))
                };
                if let Some(other) = written.iter().find(is_same) {
                    is_changed |= self.walk(&mut field["type"], &other["type"], &space)?;
                }
            }
        } else if reader.get("logicalType").is_some() && writer.get("logicalType").is_some() {
            if writer["scale"].as_u64() > reader["scale"].as_u64().or(Some(0)) {
                return Err(Error::failed("a decimal has more places than the result's schema gives it"));
            }
            is_changed = ["logicalType", "scale", "precision"].iter().any(|key| reader.get(key) != writer.get(key));
            if is_changed {
                *reader = writer.clone();
            }
        } else {
            for key in ["items", "values"] {
                if let Some((own, other)) = reader.get_mut(key).zip(writer.get(key)) {
                    is_changed |= self.walk(own, other, &space)?;
                }
            }
        }
        Ok(is_changed)
    }
}

/// Returns whether the reader's schema was changed.
pub(super) fn take(reader: &mut Json, writer: &Json) -> Result<bool> {
    let mut named = Named::default();
    named.add(writer, "");
    named.walk(reader, writer, "")
}
