//! Safe handles over libibverbs. A queue pair owns all the memory that its work can touch, so
//! nothing is freed while an adapter may still use it.

use std::ffi::{CStr, c_int};
use std::io;
use std::net::Ipv6Addr;
use std::os::fd::BorrowedFd;
use std::ptr::{NonNull, null_mut};
use std::rc::Rc;

use netcheck_proto::calls::{Obstacle, RdmaPeer, RemoteBuffer};

use super::abi::*;

/// The size of the global routing header (GRH) that precedes every datagram in its receive buffer.
pub const ROUTING_HEADER: usize = 40;
const COMPLETIONS: c_int = 4096;
/// 67 ms, and seven retries, as in perftest and rdma-core's examples.
const ACK_TIMEOUT: u8 = 14;
const RETRIES: u8 = 7;

/// Something that the library made, and the function that destroys it.
struct Owned<T>(NonNull<T>, unsafe extern "C" fn(*mut T) -> c_int);

impl<T> Owned<T> {
    fn new(made: *mut T, destroy: unsafe extern "C" fn(*mut T) -> c_int) -> io::Result<Self> {
        NonNull::new(made).map(|made| Self(made, destroy)).ok_or_else(io::Error::last_os_error)
    }

    fn raw(&self) -> *mut T {
        self.0.as_ptr()
    }

    fn fields(&self) -> T
    where
        T: Copy,
    {
        // SAFETY: the object is alive, and `abi` declares no more of it than the library has.
        unsafe { *self.raw() }
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the object is alive, and every owner declares its dependants first, so they are
        // dropped before it.
        unsafe { (self.1)(self.raw()) };
    }
}

fn checked(status: c_int) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(status.abs())) }
}

pub fn obstacle(error: io::Error) -> Obstacle {
    match error.raw_os_error().unwrap_or(0) {
        libc::EACCES | libc::EPERM | libc::ENOENT => Obstacle::NoAccess,
        libc::ENOMEM | libc::EAGAIN => Obstacle::Memlock,
        errno => Obstacle::Errno(errno),
    }
}

/// How a port's packets are addressed and queued.
#[derive(Clone, Copy)]
pub struct Route {
    pub port: u8,
    pub gid_index: Option<u8>,
    /// `None` on iWARP, which has no partitions.
    pub partition_index: Option<u16>,
    pub traffic_class: u8,
    pub service_level: u8,
}

/// One port, with a protection domain and a completion queue of its own.
pub struct Port {
    queue: Owned<std::ffi::c_void>,
    channel: Owned<Channel>,
    domain: Owned<std::ffi::c_void>,
    context: Owned<Context>,
    library: &'static Library,
    route: Route,
}

#[derive(Clone, Copy)]
pub struct Completion(Wc);

impl Completion {
    pub fn id(&self) -> u64 {
        self.0.wr_id
    }

    pub fn queue_pair(&self) -> u32 {
        self.0.qp_num
    }

    pub fn succeeded(&self) -> bool {
        self.0.status == WC_SUCCESS
    }

    pub fn went_unanswered(&self) -> bool {
        self.0.status == WC_RETRY_EXC_ERR
    }

    pub fn length(&self) -> usize {
        self.0.byte_len as usize
    }
}

impl Port {
    pub fn open(device: &str, route: Route) -> Result<Rc<Self>, Obstacle> {
        let library = library().ok_or(Obstacle::NoLibrary)?;
        let context = open_device(library, device)?;
        let rest = || {
            // SAFETY: each call is given live objects of the same context.
            unsafe {
                let domain = Owned::new((library.alloc_pd)(context.raw()), library.dealloc_pd)?;
                let channel = Owned::new(
                    (library.create_comp_channel)(context.raw()),
                    library.destroy_comp_channel,
                )?;
                let queue =
                    (library.create_cq)(context.raw(), COMPLETIONS, null_mut(), channel.raw(), 0);
                let port = Self {
                    queue: Owned::new(queue, library.destroy_cq)?,
                    channel,
                    domain,
                    context,
                    library,
                    route,
                };
                rustix::io::ioctl_fionbio(port.events(), true)?;
                Ok(Rc::new(port))
            }
        };
        rest().map_err(obstacle)
    }

    /// The port's MTU, and whether its packets need a global route header.
    pub fn query(&self) -> io::Result<(u16, bool)> {
        let mut port = PortAttr::default();
        // SAFETY: `port` is larger than any release's structure.
        checked(unsafe {
            (self.library.query_port)(self.context.raw(), self.route.port, &mut port)
        })?;
        Ok((
            128 << port.active_mtu.clamp(MTU_256, MTU_4096),
            u32::from(port.flags) & QPF_GRH_REQUIRED != 0,
        ))
    }

    /// Readable once work has completed since the last call of `completions`.
    pub fn events(&self) -> BorrowedFd<'_> {
        // SAFETY: the channel keeps its descriptor open.
        unsafe { BorrowedFd::borrow_raw(self.channel.fields().fd) }
    }

    pub fn completions(&self) -> Vec<Completion> {
        let (calls, queue) = (self.context.fields(), self.queue.raw());
        let (mut all, mut batch) = (Vec::new(), [Wc::default(); 64]);
        // SAFETY: the queue is alive, and `batch` has room for as many as are asked for.
        unsafe {
            while (self.library.get_cq_event)(self.channel.raw(), &mut null_mut(), &mut null_mut())
                == 0
            {
                (self.library.ack_cq_events)(queue, 1);
            }
            // Arm the notification before reading the queue, so that no completion is missed.
            calls.req_notify_cq.map(|arm| arm(queue, 0));
            while let Some(count @ 1..) =
                calls.poll_cq.map(|poll| poll(queue, batch.len() as c_int, batch.as_mut_ptr()))
            {
                all.extend(batch[..count as usize].iter().copied().map(Completion));
            }
        }
        all
    }

    fn address(&self, gid: Ipv6Addr, lid: u16) -> AhAttr {
        let halves = gid
            .octets()
            .as_chunks()
            .0
            .iter()
            .map(|half| u64::from_ne_bytes(*half))
            .collect::<Vec<_>>();
        AhAttr {
            dgid: [halves[0], halves[1]],
            sgid_index: self.route.gid_index.unwrap_or(0),
            // On RoCE v2 this is the TTL, and fabrics are routed. A peer with a LID is in this subnet.
            hop_limit: if lid == 0 { u8::MAX } else { 1 },
            traffic_class: self.route.traffic_class,
            dlid: lid,
            sl: self.route.service_level,
            is_global: (self.route.gid_index.is_some() || !gid.is_unspecified()).into(),
            port_num: self.route.port,
            ..Default::default()
        }
    }
}

fn open_device(library: &'static Library, name: &str) -> Result<Owned<Context>, Obstacle> {
    let mut count = 0;
    // SAFETY: the list has `count` devices, and is freed only once the wanted one is open.
    unsafe {
        let list =
            NonNull::new((library.get_device_list)(&mut count)).ok_or(Obstacle::NoProvider)?;
        let devices = std::slice::from_raw_parts(list.as_ptr(), count as usize);
        let is_wanted = |it: &&Opaque| {
            CStr::from_ptr((library.get_device_name)(**it)).to_bytes() == name.as_bytes()
        };
        let context = devices
            .iter()
            .find(is_wanted)
            .map(|it| Owned::new((library.open_device)(*it), library.close_device));
        (library.free_device_list)(list.as_ptr());
        context.ok_or(Obstacle::NoProvider)?.map_err(obstacle)
    }
}

/// Memory that the adapter writes to unknown to the compiler, so no reference to it is handed out.
struct Memory(NonNull<[u8]>);

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: it came from a box, and its registration is gone.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

/// The address of a peer's datagram queue pair. It is valid while the queue pair that made it is.
#[derive(Clone, Copy)]
pub struct Destination {
    handle: usize,
    queue_pair: u32,
}

pub struct QueuePair {
    pair: Owned<Qp>,
    handles: Vec<Owned<std::ffi::c_void>>,
    region: Owned<Mr>,
    memory: Memory,
    port: Rc<Port>,
    /// The Q_Key that a datagram must carry to be accepted.
    key: u32,
}

impl QueuePair {
    /// An unreliable datagram queue pair. Peers can write only into the receive buffers it posts.
    pub fn datagram(
        port: &Rc<Port>,
        key: u32,
        bytes: usize,
        depths: (usize, usize),
    ) -> io::Result<Self> {
        let mut pair = Self::new(port, QPT_UD, ACCESS_LOCAL_WRITE, bytes, depths)?;
        // Q_Keys with the top bit set are reserved for privileged programs.
        pair.key = key >> 1 | 1;
        pair.initialise(QP_QKEY, QpAttr { qkey: pair.key, ..Default::default() })?;
        pair.advance(QPS_RTR, 0, QpAttr::default())?;
        pair.advance(QPS_RTS, QP_SQ_PSN, QpAttr::default())?;
        Ok(pair)
    }

    /// A reliable queue pair. Once connected, the peer can read and write all of this pair's
    /// buffer, and no other memory.
    pub fn reliable(port: &Rc<Port>, bytes: usize, depth: usize) -> io::Result<Self> {
        let access = ACCESS_LOCAL_WRITE | ACCESS_REMOTE_WRITE | ACCESS_REMOTE_READ;
        let pair = Self::new(port, QPT_RC, access, bytes, (depth, 1))?;
        pair.initialise(QP_ACCESS_FLAGS, QpAttr { qp_access_flags: access, ..Default::default() })?;
        Ok(pair)
    }

    fn new(
        port: &Rc<Port>,
        qp_type: u32,
        access: u32,
        bytes: usize,
        (sends, receives): (usize, usize),
    ) -> io::Result<Self> {
        let (library, domain) = (port.library, port.domain.raw());
        let memory = Memory(NonNull::from(Box::leak(vec![0u8; bytes].into_boxed_slice())));
        let mut wanted = QpInitAttr {
            send_cq: port.queue.raw(),
            recv_cq: port.queue.raw(),
            max_send_wr: sends as u32,
            max_recv_wr: receives as u32,
            max_send_sge: 1,
            max_recv_sge: 1,
            qp_type,
            sq_sig_all: 1,
            ..Default::default()
        };
        // SAFETY: the memory has that size and outlives its region, and `port` is kept.
        unsafe {
            let region = Owned::new(
                (library.reg_mr)(domain, memory.0.as_ptr().cast(), bytes, access),
                library.dereg_mr,
            )?;
            let pair = Owned::new((library.create_qp)(domain, &mut wanted), library.destroy_qp)?;
            Ok(Self { pair, handles: Vec::new(), region, memory, port: port.clone(), key: 0 })
        }
    }

    fn initialise(&self, mask: u32, attributes: QpAttr) -> io::Result<()> {
        let Route { port, partition_index, .. } = self.port.route;
        self.advance(
            QPS_INIT,
            mask | partition_index.map_or(0, |_| QP_PKEY_INDEX) | QP_PORT,
            QpAttr { pkey_index: partition_index.unwrap_or(0), port_num: port, ..attributes },
        )
    }

    fn advance(&self, qp_state: u32, mask: u32, attributes: QpAttr) -> io::Result<()> {
        // SAFETY: the queue pair is alive, and the attributes are only read.
        checked(unsafe {
            (self.port.library.modify_qp)(
                self.pair.raw(),
                &mut QpAttr { qp_state, ..attributes },
                mask | QP_STATE,
            )
        })
    }

    pub fn connect(&self, peer: RdmaPeer, mtu: u16) -> io::Result<()> {
        let attributes = QpAttr {
            ah_attr: self.port.address(peer.gid, peer.lid),
            path_mtu: (mtu.max(256).ilog2() - 7).min(MTU_4096),
            dest_qp_num: peer.queue_pair,
            max_dest_rd_atomic: 1,
            max_rd_atomic: 1,
            min_rnr_timer: 12,
            timeout: ACK_TIMEOUT,
            retry_cnt: RETRIES,
            rnr_retry: RETRIES,
            ..Default::default()
        };
        let receiving = QP_AV
            | QP_PATH_MTU
            | QP_DEST_QPN
            | QP_RQ_PSN
            | QP_MAX_DEST_RD_ATOMIC
            | QP_MIN_RNR_TIMER;
        self.advance(QPS_RTR, receiving, attributes)?;
        self.advance(
            QPS_RTS,
            QP_TIMEOUT | QP_RETRY_CNT | QP_RNR_RETRY | QP_SQ_PSN | QP_MAX_QP_RD_ATOMIC,
            attributes,
        )
    }

    pub fn number(&self) -> u32 {
        self.pair.fields().qp_num
    }

    pub fn scratch(&self) -> RemoteBuffer {
        RemoteBuffer {
            queue_pair: self.number(),
            address: self.piece(0, 0).addr,
            key: self.region.fields().rkey,
        }
    }

    /// On RoCE this waits for the kernel to resolve the peer's link address.
    pub fn destination(&mut self, peer: RdmaPeer) -> io::Result<Destination> {
        self.add_handle(self.port.address(peer.gid, peer.lid), peer.queue_pair)
    }

    /// Who sent the datagram that was received at `offset`, by the adapter's account.
    pub fn sender(&self, mut received: Completion, offset: usize) -> io::Result<RdmaPeer> {
        let (port, mut address) = (&self.port, AhAttr::default());
        let header = self.piece(offset, ROUTING_HEADER).addr as Opaque;
        // SAFETY: the routing header lies within the memory, and the library only reads it.
        checked(unsafe {
            (port.library.init_ah_from_wc)(
                port.context.raw(),
                port.route.port,
                &mut received.0,
                header,
                &mut address,
            )
        })?;
        let gid: [u8; 16] =
            address.dgid.map(u64::to_ne_bytes).as_flattened().try_into().unwrap_or_default();
        Ok(RdmaPeer { gid: gid.into(), lid: address.dlid, queue_pair: received.0.src_qp })
    }

    fn add_handle(&mut self, mut address: AhAttr, queue_pair: u32) -> io::Result<Destination> {
        let library = self.port.library;
        // SAFETY: the domain is alive, and the address is only read.
        let handle = unsafe { (library.create_ah)(self.port.domain.raw(), &mut address) };
        self.handles.push(Owned::new(handle, library.destroy_ah)?);
        Ok(Destination { handle: self.handles.len() - 1, queue_pair })
    }

    fn piece(&self, offset: usize, length: usize) -> Sge {
        assert!(offset.checked_add(length).is_some_and(|end| end <= self.memory.0.len()));
        let start = self.memory.0.as_ptr().cast::<u8>().wrapping_add(offset);
        Sge { addr: start as u64, length: length as u32, lkey: self.region.fields().lkey }
    }

    pub fn load(&self, offset: usize, length: usize) -> Vec<u8> {
        let (from, mut bytes) = (self.piece(offset, length).addr as *const u8, vec![0; length]);
        // SAFETY: `piece` has checked the bounds, and any bytes are valid.
        unsafe { from.copy_to_nonoverlapping(bytes.as_mut_ptr(), length) };
        bytes
    }

    pub fn store(&self, offset: usize, bytes: &[u8]) {
        let to = self.piece(offset, bytes.len()).addr as *mut u8;
        // SAFETY: `piece` has checked the bounds, and no reference to the memory exists.
        unsafe { to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    }

    /// Posts a receive buffer. As with all work requests, the completion's id is `offset`.
    pub fn receive(&self, offset: usize, length: usize) -> io::Result<()> {
        let mut piece = self.piece(offset, length);
        let mut work =
            RecvWr { wr_id: offset as u64, sg_list: &mut piece, num_sge: 1, ..Default::default() };
        let post = self.port.context.fields().post_recv.ok_or(io::ErrorKind::Unsupported)?;
        // SAFETY: the request is copied, and names only this queue pair's own memory.
        checked(unsafe { post(self.pair.raw(), &mut work, &mut null_mut()) })
    }

    pub fn send(&self, offset: usize, length: usize, to: Destination) -> io::Result<()> {
        let work = SendWr {
            opcode: WR_SEND,
            handle_or_address: self.handles[to.handle].raw() as u64,
            queue_pair_or_key: to.queue_pair,
            remote_qkey: self.key,
            ..Default::default()
        };
        self.post(work, offset, length)
    }

    /// Writes to the start of the peer's scratch buffer.
    pub fn write(&self, offset: usize, length: usize, to: RemoteBuffer) -> io::Result<()> {
        self.post_remote(WR_RDMA_WRITE, offset, length, to)
    }

    pub fn read(&self, offset: usize, length: usize, from: RemoteBuffer) -> io::Result<()> {
        self.post_remote(WR_RDMA_READ, offset, length, from)
    }

    fn post_remote(
        &self,
        opcode: u32,
        offset: usize,
        length: usize,
        far: RemoteBuffer,
    ) -> io::Result<()> {
        // A datagram queue pair would read the peer's address as a pointer to an address handle.
        assert!(self.handles.is_empty() && self.key == 0);
        let work = SendWr {
            opcode,
            handle_or_address: far.address,
            queue_pair_or_key: far.key,
            ..Default::default()
        };
        self.post(work, offset, length)
    }

    fn post(&self, work: SendWr, offset: usize, length: usize) -> io::Result<()> {
        let mut piece = self.piece(offset, length);
        let mut work = SendWr { wr_id: offset as u64, sg_list: &mut piece, num_sge: 1, ..work };
        let post = self.port.context.fields().post_send.ok_or(io::ErrorKind::Unsupported)?;
        // SAFETY: the request is copied, and names only this queue pair's own memory and handles.
        checked(unsafe { post(self.pair.raw(), &mut work, &mut null_mut()) })
    }
}
