//! What the tests, benchmarks and fuzzers use, under its path in the crate. It is not a stable API.
//!
//! The modules themselves are private, so that the compiler reports what nothing uses.

pub mod admin {
    pub mod warm {
        pub use crate::admin::warm::{parse_headers, parse_rate};
    }
}

pub mod clock {
    pub use crate::clock::{Clock, SystemClock, Timestamp};
}

pub mod config {
    pub use crate::config::{
        Config, CredentialsConfig, HostPattern, Listener, Nats, OriginConfig, Overrides, Period,
        Size, json_schema,
    };
}

pub mod fleet {
    pub use crate::fleet::{Fleet, Notice, Position};
}

pub mod inspect {
    pub mod address {
        pub use crate::inspect::address::{Address, join};
    }
}

pub mod metrics {
    pub use crate::metrics::redact_query;
}

pub mod mirror {
    pub use crate::mirror::{Linker, Location};
}

pub mod origin {
    pub use crate::origin::{permits, token_service};
}

pub mod policy {
    pub use crate::policy::{
        Answer, CookieFilter, CookieNames, CookieRules, Head, Query, RequestDirectives, Reuse,
        Settings, SignedQuery, Update, Vary, accepts_codings, answer, apply_query, content_range,
        deciding_header, invalidated_paths, link_expiry, normalise_request, parse_date, reuse,
        signed_link_expiry, storability, strip_hop_by_hop, without_signature,
    };
}

pub mod pool {
    pub use crate::pool::{
        Aio, CacheFile, DEFAULT_POOL, Pool, PoolGauges, PoolSnapshot, Pools, ReadMode,
    };
}

pub mod proxy {
    pub use crate::proxy::Peer;

    pub mod request {
        pub mod inbound {
            pub use crate::proxy::request::inbound::{Sender, clean};
        }
    }

    pub mod response {
        pub mod location {
            pub use crate::proxy::response::location::for_client;
        }
    }
}

pub mod server {
    pub use crate::server::{Daemon, Seams, StartError};

    pub mod proxy_protocol {
        pub use crate::server::proxy_protocol::parse;
    }
}

pub mod store {
    pub use crate::store::{
        Access, CHUNK, Demand, DiskFile, FileSystem, INLINE_LIMIT, Key, Kind, NewBody, NewRecord,
        OpenError, Options, Purge, RealFileSystem, Refusal, Stamp, Store, Target, Touch, Volume,
        WORTH_A_VIEW, fuzzing,
    };
}

pub mod warm {
    pub mod package {
        pub use crate::warm::package::go::hash_of_zip;
        pub use crate::warm::package::pypi::read_page;
        pub use crate::warm::package::{Hash, Package, Platform};
    }

    pub mod source {
        pub use crate::warm::source::{
            Document, Mirrors, SourceLine, UrlSink, parse_name, read, read_list,
        };

        pub mod lockfile {
            pub use crate::warm::source::lockfile::{Item, Lockfile};
        }
    }
}
