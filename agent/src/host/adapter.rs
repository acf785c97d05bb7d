//! A card, from its device folder in sysfs.

use std::path::Path;

use netcheck_proto::inventory::{Adapter, Pcie};

use super::read_value;

/// Returns the card, and whether it is on USB.
pub fn read(device: &Path) -> (Adapter, bool) {
    let uevent: String = read_value(device.join("uevent")).unwrap_or_default();
    let value =
        |key: &str| uevent.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default();
    let adapter = Adapter {
        slot: value("PCI_SLOT_NAME=").into(),
        model: value("PCI_ID=").into(),
        firmware: String::new(),
        pcie: pcie(device),
    };
    (adapter, value("DEVTYPE=") == "usb_interface")
}

/// A virtual function has a width of 0 and an unknown speed.
fn pcie(device: &Path) -> Option<Pcie> {
    let lanes = read_value(device.join("current_link_width")).filter(|lanes| *lanes > 0)?;
    // "16.0 GT/s PCIe"
    let speed: String = read_value(device.join("current_link_speed")).unwrap_or_default();
    let gigatransfers = speed.split(' ').next().and_then(|it| it.parse::<f64>().ok());
    Some(Pcie { lanes, megatransfers: (1000.0 * gigatransfers.unwrap_or(0.0)) as u32 })
}
