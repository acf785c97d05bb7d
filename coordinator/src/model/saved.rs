//! How what agents report is written in a saved record.
//!
//! Wire types are frozen by bincode, and saved reports by the promise that they keep opening.
//! Each has its own definition, so that neither changes because the other did.

use std::net::IpAddr;

use ipnet::IpNet;
use netcheck_proto::{calls, description, inventory};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub trait Saved: Sized {
    type Form: Serialize + DeserializeOwned;

    fn save(&self) -> Self::Form;
    fn restore(form: Self::Form) -> Result<Self, String>;
}

pub fn serialize<T: Saved, S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error> {
    value.save().serialize(serializer)
}

pub fn deserialize<'de, T: Saved, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    T::restore(T::Form::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

macro_rules! saved_as_is {
    ($($type:ty),*) => {$(
        impl Saved for $type {
            type Form = Self;

            fn save(&self) -> Self {
                self.clone()
            }

            fn restore(form: Self) -> Result<Self, String> {
                Ok(form)
            }
        }
    )*};
}

macro_rules! saved_structs {
    ($($module:ident::$name:ident { $($(#[$note:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(Serialize, Deserialize)]
        pub struct $name {
            $($(#[$note])* $field: <$type as Saved>::Form,)*
        }

        impl Saved for $module::$name {
            type Form = $name;

            fn save(&self) -> $name {
                $name { $($field: self.$field.save(),)* }
            }

            fn restore(form: $name) -> Result<Self, String> {
                Ok(Self { $($field: Saved::restore(form.$field)?,)* })
            }
        }
    )*};
}

macro_rules! saved_enums {
    ($($module:ident::$name:ident { $($variant:ident),* })*) => {$(
        #[derive(Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum $name {
            $($variant,)*
        }

        impl Saved for $module::$name {
            type Form = $name;

            fn save(&self) -> $name {
                match self {
                    $(Self::$variant => $name::$variant,)*
                }
            }

            fn restore(form: $name) -> Result<Self, String> {
                Ok(match form {
                    $($name::$variant => Self::$variant,)*
                })
            }
        }
    )*};
}

saved_as_is!(bool, u16, u32, u64, usize, String, IpAddr, IpNet);

saved_structs! {
    calls::Greeting {
        name: String,
        hostname: String,
        version: String,
        instance: u64,
        calls: Vec<u16>,
        probe_port: u16,
        raw_sockets: bool,
        arp_per_second: u32,
        broadcasts_per_second: u32,
    }
    calls::Exchanged {
        outcome: calls::Outcome,
        connect_us: u32,
        total_us: u32,
    }
    description::Description {
        product: Option<String>,
        sysfs_stalled: bool,
        links: Vec<description::Link>,
        rdma_ports: Vec<description::RdmaDetail>,
        ports_used_up: Option<(u16, u16)>,
        last_hour: Vec<description::Mishaps>,
        #[serde(default)]
        cables: Vec<description::Cable>,
    }
    description::Cable {
        interface: String,
        chassis: String,
        switch: String,
        port: String,
        is_stale: bool,
    }
    description::Mishaps {
        port: String,
        counter: Option<String>,
        count: u64,
        seconds_ago: u32,
    }
    calls::Routing {
        exit: Option<u32>,
        accepts_reply: bool,
    }
    description::Link {
        index: u32,
        role: description::LinkRole,
        uplinks: Vec<u32>,
        adapter: description::Adapter,
        errors: Vec<(String, u64)>,
        static_neighbours: Vec<description::StaticRange>,
    }
    description::Adapter {
        slot: String,
        model: String,
        firmware: String,
        pcie: Option<description::Pcie>,
    }
    description::Pcie {
        lanes: u32,
        megatransfers: u32,
    }
    description::StaticRange {
        first: IpAddr,
        last: IpAddr,
        entries: u32,
    }
    description::RdmaDetail {
        device: String,
        port: u32,
        link_layer: Option<description::LinkLayer>,
        guid: String,
        adapter: description::Adapter,
    }
    inventory::Inventory {
        interfaces: Vec<inventory::Interface>,
        neighbours_v4: Option<inventory::NeighbourTable>,
        neighbours_v6: Option<inventory::NeighbourTable>,
        conntrack: Option<inventory::Conntrack>,
        rdma_ports: Vec<inventory::RdmaPort>,
    }
    inventory::Interface {
        index: u32,
        name: String,
        kind: inventory::InterfaceKind,
        mac: inventory::Mac,
        mtu: u32,
        up: bool,
        carrier: bool,
        carrier_changes: u32,
        speed_mbit: Option<u32>,
        lower: Option<u32>,
        master: Option<u32>,
        addresses: Vec<IpNet>,
        routes: Vec<IpNet>,
    }
    inventory::NeighbourTable {
        entries: u32,
        gc_thresh2: u32,
        gc_thresh3: u32,
    }
    inventory::Conntrack {
        entries: u32,
        max: u32,
    }
    inventory::RdmaPort {
        device: String,
        port: u32,
        state: String,
        physical_state: String,
        rate_mbit: u32,
        partitions: Vec<u16>,
        interfaces: Vec<String>,
        errors: Vec<(String, u64)>,
    }
}

saved_enums! {
    calls::PortState { Listening, Refused, Blocked, Untried }
    calls::Written { Intact, Lost, Corrupt, Void }
    calls::Halt { NoRoute, TooBig, Filtered, Forbidden, Local }
    calls::Outcome { Done, Rejected, ConnectTimedOut, ReplyTimedOut, Void }
    description::LinkRole { Wired, Loopback, Tunnel, Usb, Internal, Vrf }
    description::LinkLayer { Infiniband, Ethernet }
    inventory::InterfaceKind { Ethernet, Infiniband, Bridge, Bond, Vlan, Other }
}

/// There are two delays in every sample, so they are written briefly: the median, then the maximum.
impl Saved for calls::Delay {
    type Form = (u32, u32);

    fn save(&self) -> (u32, u32) {
        (self.median_us, self.max_us)
    }

    fn restore((median_us, max_us): (u32, u32)) -> Result<Self, String> {
        Ok(Self { median_us, max_us })
    }
}

impl Saved for inventory::Mac {
    type Form = String;

    fn save(&self) -> String {
        self.to_string()
    }

    fn restore(form: String) -> Result<Self, String> {
        form.parse().map_err(|_| format!("{form:?} is not a link address"))
    }
}

impl<T: Saved> Saved for Option<T> {
    type Form = Option<T::Form>;

    fn save(&self) -> Self::Form {
        self.as_ref().map(T::save)
    }

    fn restore(form: Self::Form) -> Result<Self, String> {
        form.map(T::restore).transpose()
    }
}

impl<T: Saved> Saved for Vec<T> {
    type Form = Vec<T::Form>;

    fn save(&self) -> Self::Form {
        self.iter().map(T::save).collect()
    }

    fn restore(form: Self::Form) -> Result<Self, String> {
        form.into_iter().map(T::restore).collect()
    }
}

impl<A: Saved, B: Saved> Saved for (A, B) {
    type Form = (A::Form, B::Form);

    fn save(&self) -> Self::Form {
        (self.0.save(), self.1.save())
    }

    fn restore(form: Self::Form) -> Result<Self, String> {
        Ok((A::restore(form.0)?, B::restore(form.1)?))
    }
}
