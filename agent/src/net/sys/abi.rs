//! The part of the binary interfaces of libibverbs and librdmacm that netcheck uses. Names follow
//! their headers, and the test below holds every offset and constant to those.

use std::ffi::{c_char, c_int, c_void};
use std::sync::OnceLock;

pub type Opaque = *mut c_void;

/// Declares the constants and structures, and the C assertions that they match the header.
macro_rules! header {
    (
        $(const $constant:ident = $value:expr;)*
        $(struct $name:ident = $c:literal $whole:literal {
            $($field:ident $(@ $path:literal)?: $type:ty,)*
        })*
    ) => {
        $(pub const $constant: u32 = $value;)*
        $(
            #[repr(C)]
            #[derive(Clone, Copy)]
            pub struct $name { $(pub $field: $type,)* }

            impl Default for $name {
                fn default() -> Self {
                    // SAFETY: all fields are numbers, raw pointers or optional functions.
                    unsafe { std::mem::zeroed() }
                }
            }
        )*

        #[cfg(test)]
        fn assertions() -> Vec<String> {
            let prefix = |name: &str| if name.starts_with("RDMA_") { "" } else { "IBV_" };
            let claim = |name: &str, value: u32| format!("{}{name} == {value}", prefix(name));
            let mut all = vec![$(claim(stringify!($constant), $constant)),*];
            $(
                all.extend(
                    $whole.then(|| format!("sizeof(struct {}) == {}", $c, size_of::<$name>()))
                );
                $(
                    let path = [$($path,)? stringify!($field)][0];
                    let offset = std::mem::offset_of!($name, $field);
                    all.extend(
                        (!path.starts_with('_'))
                            .then(|| format!("offsetof(struct {}, {path}) == {offset}", $c))
                    );
                )*
            )*
            all
        }
    };
}

header! {
    const QPT_RC = 2;
    const QPT_UD = 4;
    const QPS_INIT = 1;
    const QPS_RTR = 2;
    const QPS_RTS = 3;
    const QP_STATE = 1;
    const QP_ACCESS_FLAGS = 1 << 3;
    const QP_PKEY_INDEX = 1 << 4;
    const QP_PORT = 1 << 5;
    const QP_QKEY = 1 << 6;
    const QP_AV = 1 << 7;
    const QP_PATH_MTU = 1 << 8;
    const QP_TIMEOUT = 1 << 9;
    const QP_RETRY_CNT = 1 << 10;
    const QP_RNR_RETRY = 1 << 11;
    const QP_RQ_PSN = 1 << 12;
    const QP_MAX_QP_RD_ATOMIC = 1 << 13;
    const QP_MIN_RNR_TIMER = 1 << 15;
    const QP_SQ_PSN = 1 << 16;
    const QP_MAX_DEST_RD_ATOMIC = 1 << 17;
    const QP_DEST_QPN = 1 << 20;
    const ACCESS_LOCAL_WRITE = 1;
    const ACCESS_REMOTE_WRITE = 2;
    const ACCESS_REMOTE_READ = 4;
    const WR_RDMA_WRITE = 0;
    const WR_SEND = 2;
    const WR_RDMA_READ = 4;
    const WC_SUCCESS = 0;
    const WC_RETRY_EXC_ERR = 12;
    const MTU_256 = 1;
    const MTU_4096 = 5;
    const QPF_GRH_REQUIRED = 1;
    const RDMA_PS_TCP = 0x106;
    const RDMA_CM_EVENT_CONNECT_REQUEST = 4;

    struct Context = "ibv_context" false {
        _before: [usize; 12],
        poll_cq @ "ops.poll_cq": Option<unsafe extern "C" fn(Opaque, c_int, *mut Wc) -> c_int>,
        req_notify_cq @ "ops.req_notify_cq": Option<unsafe extern "C" fn(Opaque, c_int) -> c_int>,
        _between: [usize; 12],
        post_send @ "ops.post_send":
            Option<unsafe extern "C" fn(*mut Qp, *mut SendWr, *mut *mut SendWr) -> c_int>,
        post_recv @ "ops.post_recv":
            Option<unsafe extern "C" fn(*mut Qp, *mut RecvWr, *mut *mut RecvWr) -> c_int>,
    }
    struct Channel = "ibv_comp_channel" false {
        context: Opaque,
        fd: c_int,
    }
    struct PortAttr = "ibv_port_attr" false {
        state: u32,
        max_mtu: u32,
        active_mtu: u32,
        _between: [u8; 35],
        flags: u8,
        _rest: [u32; 20],
    }
    struct Mr = "ibv_mr" true {
        _before: [usize; 4],
        handle: u32,
        lkey: u32,
        rkey: u32,
    }
    struct Qp = "ibv_qp" false {
        _before: [usize; 6],
        handle: u32,
        qp_num: u32,
    }
    struct QpInitAttr = "ibv_qp_init_attr" true {
        qp_context: Opaque,
        send_cq: Opaque,
        recv_cq: Opaque,
        srq: Opaque,
        max_send_wr @ "cap.max_send_wr": u32,
        max_recv_wr @ "cap.max_recv_wr": u32,
        max_send_sge @ "cap.max_send_sge": u32,
        max_recv_sge @ "cap.max_recv_sge": u32,
        max_inline_data @ "cap.max_inline_data": u32,
        qp_type: u32,
        sq_sig_all: c_int,
    }
    struct AhAttr = "ibv_ah_attr" true {
        dgid @ "grh.dgid": [u64; 2],
        flow_label @ "grh.flow_label": u32,
        sgid_index @ "grh.sgid_index": u8,
        hop_limit @ "grh.hop_limit": u8,
        traffic_class @ "grh.traffic_class": u8,
        dlid: u16,
        sl: u8,
        src_path_bits: u8,
        static_rate: u8,
        is_global: u8,
        port_num: u8,
    }
    struct QpAttr = "ibv_qp_attr" true {
        qp_state: u32,
        cur_qp_state: u32,
        path_mtu: u32,
        path_mig_state: u32,
        qkey: u32,
        rq_psn: u32,
        sq_psn: u32,
        dest_qp_num: u32,
        qp_access_flags: u32,
        cap: [u32; 5],
        ah_attr: AhAttr,
        alt_ah_attr: AhAttr,
        pkey_index: u16,
        alt_pkey_index: u16,
        en_sqd_async_notify: u8,
        sq_draining: u8,
        max_rd_atomic: u8,
        max_dest_rd_atomic: u8,
        min_rnr_timer: u8,
        port_num: u8,
        timeout: u8,
        retry_cnt: u8,
        rnr_retry: u8,
        alt_port_num: u8,
        alt_timeout: u8,
        rate_limit: u32,
    }
    struct Sge = "ibv_sge" true {
        addr: u64,
        length: u32,
        lkey: u32,
    }
    struct RecvWr = "ibv_recv_wr" true {
        wr_id: u64,
        next: Opaque,
        sg_list: *mut Sge,
        num_sge: c_int,
    }
    struct SendWr = "ibv_send_wr" true {
        wr_id: u64,
        next: Opaque,
        sg_list: *mut Sge,
        num_sge: c_int,
        opcode: u32,
        send_flags: u32,
        imm_data: u32,
        handle_or_address @ "wr.ud.ah": u64,
        queue_pair_or_key @ "wr.rdma.rkey": u32,
        remote_qkey @ "wr.ud.remote_qkey": u32,
        _rest: [u64; 9],
    }
    struct Wc = "ibv_wc" true {
        wr_id: u64,
        status: u32,
        opcode: u32,
        vendor_err: u32,
        byte_len: u32,
        imm_data: u32,
        qp_num: u32,
        src_qp: u32,
        wc_flags: u32,
        pkey_index: u16,
        slid: u16,
        sl: u8,
    }
    struct EventChannel = "rdma_event_channel" true {
        fd: c_int,
    }
    struct ConnParam = "rdma_conn_param" true {
        private_data: *const u8,
        private_data_len: u8,
        responder_resources: u8,
        initiator_depth: u8,
        flow_control: u8,
        retry_count: u8,
        rnr_retry_count: u8,
        srq: u8,
        qp_num: u32,
    }
    struct CmEvent = "rdma_cm_event" false {
        id: Opaque,
        listen_id: Opaque,
        event: u32,
        status: c_int,
        conn @ "param.conn": ConnParam,
    }
}

/// Declares a library's functions, and the function that loads it on first use. A failure is not
/// remembered, so installing the library needs no restart.
macro_rules! functions {
    (
        $loader:ident -> $library:ident = $file:literal $prefix:literal;
        $($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*
    ) => {
        pub struct $library {
            $(pub $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
            _loaded: libloading::Library,
        }

        pub fn $loader() -> Option<&'static $library> {
            static LOADED: OnceLock<$library> = OnceLock::new();
            // SAFETY: this is the system's own library, which stays loaded, and the types are those
            // of its header.
            let load = || unsafe {
                let loaded = libloading::Library::new($file).ok()?;
                Some($library {
                    $($name: *loaded.get(concat!($prefix, stringify!($name))).ok()?,)*
                    _loaded: loaded
                })
            };
            LOADED.get().or_else(|| load().map(|loaded| LOADED.get_or_init(|| loaded)))
        }
    };
}

functions! {
    library -> Library = "libibverbs.so.1" "ibv_";
    get_device_list(*mut c_int) -> *mut Opaque;
    free_device_list(*mut Opaque);
    get_device_name(Opaque) -> *const c_char;
    open_device(Opaque) -> *mut Context;
    close_device(*mut Context) -> c_int;
    query_port(*mut Context, u8, *mut PortAttr) -> c_int;
    alloc_pd(*mut Context) -> Opaque;
    dealloc_pd(Opaque) -> c_int;
    create_comp_channel(*mut Context) -> *mut Channel;
    destroy_comp_channel(*mut Channel) -> c_int;
    create_cq(*mut Context, c_int, Opaque, *mut Channel, c_int) -> Opaque;
    destroy_cq(Opaque) -> c_int;
    get_cq_event(*mut Channel, *mut Opaque, *mut Opaque) -> c_int;
    ack_cq_events(Opaque, u32);
    reg_mr(Opaque, Opaque, usize, u32) -> *mut Mr;
    dereg_mr(*mut Mr) -> c_int;
    create_qp(Opaque, *mut QpInitAttr) -> *mut Qp;
    modify_qp(*mut Qp, *mut QpAttr, u32) -> c_int;
    destroy_qp(*mut Qp) -> c_int;
    create_ah(Opaque, *mut AhAttr) -> Opaque;
    init_ah_from_wc(*mut Context, u8, *mut Wc, Opaque, *mut AhAttr) -> c_int;
    destroy_ah(Opaque) -> c_int;
}

functions! {
    connection_manager -> ConnectionManager = "librdmacm.so.1" "rdma_";
    create_event_channel() -> *mut EventChannel;
    destroy_event_channel(*mut EventChannel);
    create_id(*mut EventChannel, *mut Opaque, Opaque, u32) -> c_int;
    destroy_id(Opaque) -> c_int;
    bind_addr(Opaque, *const c_void) -> c_int;
    listen(Opaque, c_int) -> c_int;
    get_src_port(Opaque) -> u16;
    resolve_addr(Opaque, *const c_void, *const c_void, c_int) -> c_int;
    resolve_route(Opaque, c_int) -> c_int;
    connect(Opaque, *mut ConnParam) -> c_int;
    accept(Opaque, *mut ConnParam) -> c_int;
    get_cm_event(*mut EventChannel, *mut *mut CmEvent) -> c_int;
    ack_cm_event(*mut CmEvent) -> c_int;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_offset_and_constant_is_that_of_the_header() {
        let claims = assertions()
            .into_iter()
            .map(|claim| format!("_Static_assert({claim}, \"{claim}\");\n"));
        let source = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
        std::fs::write(
            &source,
            format!("#include <rdma/rdma_cma.h>\n{}", claims.collect::<String>()),
        )
        .unwrap();
        let compiled = std::process::Command::new("cc")
            .arg("-fsyntax-only")
            .arg(source.path())
            .output()
            .unwrap();
        assert!(compiled.status.success(), "{}", String::from_utf8_lossy(&compiled.stderr));
    }
}
