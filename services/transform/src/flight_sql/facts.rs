//! What drivers ask about the server itself: its SQL and its types.

use std::collections::BTreeMap;

use alluvium_core::Result;
use arrow::array::RecordBatch;
use arrow_flight::sql::metadata::{SqlInfoDataBuilder, XdbcTypeInfo, XdbcTypeInfoDataBuilder};
use arrow_flight::sql::{self as wire, Nullable, Searchable, SqlInfo::*, XdbcDataType as Xdbc};

/// The words that SQL:2003 does not have.
const KEYWORDS: &str = "ANTI CLUSTER DISTRIBUTE DIV ILIKE LIMIT MINUS OFFSET PIVOT QUALIFY REGEXP RLIKE SEMI SORT STREAM UNPIVOT WATERMARK";

pub(super) fn server(command: wire::CommandGetSqlInfo) -> Result<RecordBatch> {
    let mut facts = SqlInfoDataBuilder::new();
    let texts = [
        (FlightSqlServerName, "Alluvium"),
        (FlightSqlServerVersion, env!("CARGO_PKG_VERSION")),
        (FlightSqlServerArrowVersion, arrow::ARROW_VERSION),
        (SqlIdentifierQuoteChar, "`"),
        (SqlSearchStringEscape, "\\"),
        (SqlExtraNameCharacters, ""),
        (SqlSchemaTerm, "schema"),
        (SqlProcedureTerm, "procedure"),
        (SqlCatalogTerm, "catalog"),
    ];
    texts.into_iter().for_each(|(name, text)| facts.append(name, text));
    let lists = [
        (SqlKeywords, KEYWORDS),
        (
            SqlNumericFunctions,
            "ABS ACOS ASIN ATAN ATAN2 CEILING COS COT DEGREES EXP FLOOR LOG LOG10 MOD PI POWER RADIANS RAND ROUND SIGN SIN SQRT TAN",
        ),
        (
            SqlStringFunctions,
            "ASCII CHAR CONCAT LCASE LEFT LENGTH LOCATE LTRIM REPEAT REPLACE RIGHT RTRIM SOUNDEX SPACE SUBSTRING UCASE",
        ),
        (SqlSystemFunctions, "IFNULL USER"),
        (
            SqlDatetimeFunctions,
            "CURDATE DAYNAME DAYOFMONTH DAYOFWEEK DAYOFYEAR HOUR MINUTE MONTH MONTHNAME NOW QUARTER SECOND TIMESTAMPADD TIMESTAMPDIFF YEAR",
        ),
    ];
    lists
        .into_iter()
        .for_each(|(name, words)| facts.append(name, words.split(' ').map(str::to_owned).collect::<Vec<_>>()));
    let held = [
        FlightSqlServerSql,
        SqlDdlTable,
        SqlAllTablesAreSelectable,
        SqlSupportsColumnAliasing,
        SqlNullPlusNullIsNull,
        SqlSupportsTableCorrelationNames,
        SqlSupportsExpressionsInOrderBy,
        SqlSupportsOrderByUnrelated,
        SqlSupportsLikeEscapeClause,
        SqlSupportsNonNullableColumns,
        SqlCatalogAtStart,
        SqlCorrelatedSubqueriesSupported,
        SqlBatchUpdatesSupported,
    ];
    held.into_iter().for_each(|name| facts.append(name, true));
    let lacking = [
        FlightSqlServerReadOnly,
        FlightSqlServerSubstrait,
        FlightSqlServerCancel,
        FlightSqlServerBulkIngestion,
        SqlDdlCatalog,
        SqlDdlSchema,
        SqlSupportsDifferentTableCorrelationNames,
        SqlSupportsIntegrityEnhancementFacility,
        SqlSelectForUpdateSupported,
        SqlStoredProceduresSupported,
        SqlMaxRowSizeIncludesBlobs,
        SqlTransactionsSupported,
        SqlDataDefinitionCausesTransactionCommit,
        SqlDataDefinitionsInTransactionsIgnored,
        SqlSavepointsSupported,
        SqlNamedParametersSupported,
        SqlLocatorsUpdateCopy,
        SqlStoredFunctionsUsingCallSyntaxSupported,
    ];
    lacking.into_iter().for_each(|name| facts.append(name, false));
    let is_blind = wire::SqlSupportedCaseSensitivity::SqlCaseSensitivityCaseInsensitive as i32;
    // Where a fact is a set, each of its members is a bit, by its number in Flight SQL's list of them.
    let numbers = [
        (FlightSqlServerTransaction, wire::SqlSupportedTransaction::None as i32),
        (SqlIdentifierCase, is_blind),
        (SqlQuotedIdentifierCase, is_blind),
        (SqlNullOrdering, wire::SqlNullOrdering::SqlNullsSortedLow as i32),
        (SqlSupportedGroupBy, 0b11),
        (SqlSupportedGrammar, 0b11),
        (SqlAnsi92SupportedLevel, 0b1),
        (SqlOuterJoinsSupportLevel, 0b110),
        (SqlSchemasSupportedActions, 0b100),
        (SqlCatalogsSupportedActions, 0b100),
        (SqlSupportedPositionedCommands, 0),
        (SqlSupportedSubqueries, 0b111),
        (SqlSupportedUnions, 0b11),
        (SqlDefaultTransactionIsolation, 0),
        (SqlSupportedTransactionsIsolationLevels, 0b1),
        (SqlSupportedResultSetTypes, 0b10),
        (SqlSupportedConcurrenciesForResultSetUnspecified, 0),
        (SqlSupportedConcurrenciesForResultSetForwardOnly, 0b10),
        (SqlSupportedConcurrenciesForResultSetScrollSensitive, 0),
        (SqlSupportedConcurrenciesForResultSetScrollInsensitive, 0),
    ];
    numbers.into_iter().for_each(|(name, number)| facts.append(name, number));
    // 0 says that there is no limit.
    for number in (SqlMaxBinaryLiteralLength as i32..=SqlMaxUsernameLength as i32)
        .filter(|number| *number != SqlMaxRowSizeIncludesBlobs as i32)
    {
        let Ok(name) = wire::SqlInfo::try_from(number) else { continue };
        facts.append(
            name,
            if matches!(name, SqlDbSchemaNameLength | SqlMaxCatalogNameLength | SqlMaxTableNameLength) {
                240_i64
            } else {
                0
            },
        );
    }
    facts.append(SqlSupportsConvert, BTreeMap::<i32, Vec<i32>>::new());
    Ok(command.into_builder(&facts.build()?).build()?)
}

pub(super) fn types(command: wire::CommandGetXdbcTypeInfo) -> Result<RecordBatch> {
    let all = [
        ("BOOLEAN", Xdbc::XdbcBit, Some(1), None),
        ("TINYINT", Xdbc::XdbcTinyint, Some(3), None),
        ("SMALLINT", Xdbc::XdbcSmallint, Some(5), None),
        ("INT", Xdbc::XdbcInteger, Some(10), None),
        ("BIGINT", Xdbc::XdbcBigint, Some(19), None),
        ("FLOAT", Xdbc::XdbcReal, Some(7), None),
        ("DOUBLE", Xdbc::XdbcDouble, Some(15), None),
        ("DECIMAL", Xdbc::XdbcDecimal, Some(38), None),
        ("STRING", Xdbc::XdbcVarchar, None, Some("'")),
        ("BINARY", Xdbc::XdbcVarbinary, None, Some("X'")),
        ("DATE", Xdbc::XdbcDate, Some(10), Some("DATE '")),
        ("TIME", Xdbc::XdbcTime, Some(15), Some("TIME '")),
        ("TIMESTAMP", Xdbc::XdbcTimestamp, Some(26), Some("TIMESTAMP '")),
        ("TIMESTAMP_NTZ", Xdbc::XdbcTimestamp, Some(26), Some("TIMESTAMP_NTZ '")),
    ];
    let mut builder = XdbcTypeInfoDataBuilder::new();
    for (name, data_type, column_size, prefix) in all {
        let (is_number, is_decimal) = (prefix.is_none() && name != "BOOLEAN", name == "DECIMAL");
        builder.append(XdbcTypeInfo {
            type_name: name.to_owned(),
            data_type,
            column_size,
            literal_prefix: prefix.map(str::to_owned),
            literal_suffix: prefix.map(|_| "'".to_owned()),
            create_params: is_decimal.then(|| vec!["precision".to_owned(), "scale".to_owned()]),
            nullable: Nullable::NullabilityNullable,
            case_sensitive: name == "STRING",
            searchable: if name == "STRING" { Searchable::Full } else { Searchable::Basic },
            unsigned_attribute: is_number.then_some(false),
            fixed_prec_scale: is_decimal,
            minimum_scale: is_decimal.then_some(0),
            maximum_scale: is_decimal.then_some(38),
            sql_data_type: data_type,
            num_prec_radix: is_number.then_some(10),
            ..Default::default()
        });
    }
    Ok(command.into_builder(&builder.build()?).build()?)
}
