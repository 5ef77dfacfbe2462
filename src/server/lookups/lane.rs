//! Reads that can be slow for different reasons do not wait for each other.

use strum::VariantArray;

use crate::{
    facts::Query,
    kubernetes::{Catalog, split_api_version},
    policy::Mode,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray)]
pub enum Lane {
    BuiltIn,
    /// Can hang on a conversion webhook.
    Custom,
    /// Mostly of an aggregated API, whose server can be down for good.
    Unknown,
    /// A deploy fails if its count cannot be confirmed.
    Confirming,
    Advisory,
    /// A list can take as long as hundreds of reads.
    Listing,
}

impl Lane {
    pub fn of(catalog: &Catalog, query: &Query, mode: Mode) -> Self {
        match query {
            Query::Workloads { .. } | Query::Release(_) => Self::Listing,
            _ if mode != Mode::Enforce => Self::Advisory,
            Query::Autoscalers { .. } => Self::Confirming,
            Query::Metadata(key) | Query::Labels(key) | Query::Workload(key) | Query::Object(key) => {
                match catalog.find(split_api_version(&key.api_version).0, &key.kind) {
                    Some(kind) if kind.custom => Self::Custom,
                    Some(_) => Self::BuiltIn,
                    None => Self::Unknown,
                }
            }
        }
    }

    pub fn max_in_flight(self) -> usize {
        match self {
            Self::BuiltIn | Self::Custom => 32,
            Self::Confirming => 16,
            Self::Unknown | Self::Advisory => 8,
            Self::Listing => 3,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        facts::ObjectKey,
        kubernetes::{Kind, Resource},
    };

    #[test]
    fn an_api_that_can_be_down_by_itself_shares_no_lane_with_the_built_in_kinds() {
        let widget = Kind::discovered(Resource::named("widgets.example.com"), "Widget".into(), "v1".into(), true);
        let catalog = Catalog::with_custom([Kind { custom: true, ..widget }]);
        let lane = |(api_version, kind, mode): (&str, &str, Mode)| {
            let key = ObjectKey {
                api_version: api_version.into(),
                kind: kind.into(),
                namespace: "shop".into(),
                name: "a".into(),
            };
            Lane::of(&catalog, &Query::Metadata(key), mode)
        };
        let owners = [
            ("v1", "ConfigMap", Mode::Enforce),
            ("example.com/v1", "Widget", Mode::Enforce),
            ("dead.example.com/v1", "Thing", Mode::Enforce),
            ("v1", "ConfigMap", Mode::Warn),
        ];
        assert_eq!(owners.map(lane), [Lane::BuiltIn, Lane::Custom, Lane::Unknown, Lane::Advisory]);
    }
}
