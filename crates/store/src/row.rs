//! Columns enter through the same parsers as any other input.

use std::fmt::Display;
use std::str::FromStr;

use agentcall_core::time::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::Row;
use sqlx::any::AnyRow;

use crate::{Error, Result};

pub(crate) trait Columns {
    fn optional<T: FromStr<Err: Display>>(&self, column: &'static str) -> Result<Option<T>>;
    fn number<T: TryFrom<i64, Error: Display>>(&self, column: &'static str) -> Result<T>;
    fn optional_time(&self, column: &'static str) -> Result<Option<Timestamp>>;
    fn optional_number<T: TryFrom<i64, Error: Display>>(
        &self,
        column: &'static str,
    ) -> Result<Option<T>>;

    fn parsed<T: FromStr<Err: Display>>(&self, column: &'static str) -> Result<T> {
        self.optional(column)?.ok_or_else(|| damaged(column, "it is null"))
    }

    fn time(&self, column: &'static str) -> Result<Timestamp> {
        self.number(column).map(Timestamp)
    }

    fn json<T: DeserializeOwned>(&self, column: &'static str) -> Result<T> {
        serde_json::from_str(&self.parsed::<String>(column)?)
            .map_err(|cause| damaged(column, cause))
    }
}

impl Columns for AnyRow {
    fn optional<T: FromStr<Err: Display>>(&self, column: &'static str) -> Result<Option<T>> {
        let text: Option<String> = self.try_get(column)?;
        text.map(|text| text.parse()).transpose().map_err(|cause| damaged(column, cause))
    }

    fn number<T: TryFrom<i64, Error: Display>>(&self, column: &'static str) -> Result<T> {
        T::try_from(self.try_get(column)?).map_err(|cause| damaged(column, cause))
    }

    fn optional_time(&self, column: &'static str) -> Result<Option<Timestamp>> {
        Ok(self.try_get::<Option<i64>, _>(column)?.map(Timestamp))
    }

    fn optional_number<T: TryFrom<i64, Error: Display>>(
        &self,
        column: &'static str,
    ) -> Result<Option<T>> {
        let number: Option<i64> = self.try_get(column)?;
        number.map(T::try_from).transpose().map_err(|cause| damaged(column, cause))
    }
}

pub(crate) fn damaged(column: &'static str, cause: impl Display) -> Error {
    Error::Damaged { column, cause: cause.to_string() }
}

pub(crate) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("stored types have text keys")
}

pub(crate) fn to_number(size: impl TryInto<i64>) -> i64 {
    size.try_into().unwrap_or(i64::MAX)
}
