/* A stand-in libibverbs. Each queue pair is a Unix datagram socket named by fabric, LID and number,
 * so ports meet only within a fabric. The device's folder under $VERBS_SYSFS says how it behaves:
 * the file `fabric` names its fabric, and with a file `grh` it refuses a route with no global header.
 * Partitions, MTUs and timing are not modelled. */
#define _GNU_SOURCE
#include <dirent.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#undef ibv_get_device_list
#undef ibv_query_port
#undef ibv_reg_mr

enum { DEPTH = 4096, HEADER = 40 };

struct card {
    struct ibv_context context;
    char fabric[64];
    int lid, needs_grh, socket;
    struct ibv_wc done[DEPTH];
    struct { uint64_t id, address; } posted[DEPTH];
    unsigned done_in, done_out, posted_in, posted_out, datagram_pair;
};
struct pair { struct ibv_qp qp; struct sockaddr_un own, peer; int socket; void *written; };
struct route { struct ibv_ah ah; struct ibv_ah_attr attributes; };
struct datagram { uint32_t pair; uint16_t lid, is_global; char bytes[128]; };

#define CARD(object) ((struct card *)(object)->context)

static int setting(const char *device, const char *file, char *word) {
    char path[512];
    snprintf(path, sizeof path, "%s/%s/%s", getenv("VERBS_SYSFS"), device, file);
    FILE *in = fopen(path, "r");
    int found = in && fscanf(in, "%63s", word) == 1;
    if (in) fclose(in);
    return found;
}

static struct sockaddr_un name(struct card *card, int lid, unsigned pair) {
    struct sockaddr_un it = {.sun_family = AF_UNIX};
    snprintf(it.sun_path, sizeof it.sun_path, "/run/lab/verbs/%s-%d-%u", card->fabric, lid, pair);
    return it;
}

/* Every object of the library starts with its context. */
static void *object(size_t size, struct ibv_context *context) {
    struct ibv_context **it = calloc(1, size);
    *it = context;
    return it;
}

static void take_in(struct card *card);

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *work, struct ibv_recv_wr **bad) {
    unsigned slot = CARD(qp)->posted_in++ % DEPTH;
    CARD(qp)->posted[slot].id = work->wr_id;
    CARD(qp)->posted[slot].address = work->sg_list->addr;
    return 0;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *work, struct ibv_send_wr **bad) {
    struct card *card = CARD(qp);
    struct pair *pair = (struct pair *)qp;
    void *bytes = (void *)work->sg_list->addr;
    struct ibv_wc done = {.wr_id = work->wr_id, .qp_num = qp->qp_num};
    if (work->opcode == IBV_WR_SEND) {
        struct ibv_ah_attr *to = &((struct route *)work->wr.ud.ah)->attributes;
        struct sockaddr_un peer = name(card, to->dlid, work->wr.ud.remote_qpn);
        struct datagram it = {qp->qp_num, card->lid, to->is_global};
        memcpy(it.bytes, bytes, work->sg_list->length);
        /* The kernel queues few datagrams for a socket, so a sender waits for a busy peer. */
        for (int tries = 0; tries < 200; tries++) {
            if (sendto(card->socket, &it, 8 + work->sg_list->length, MSG_DONTWAIT, (void *)&peer, sizeof peer) >= 0
                || errno != EAGAIN) break;
            take_in(card);
            usleep(500);
        }
    } else if (access(pair->peer.sun_path, F_OK)) done.status = IBV_WC_RETRY_EXC_ERR;
    else if (work->opcode == IBV_WR_RDMA_WRITE) pair->written = bytes;
    else memcpy(bytes, pair->written, work->sg_list->length);
    card->done[card->done_in++ % DEPTH] = done;
    return 0;
}

static void take_in(struct card *card) {
    struct datagram it;
    ssize_t length;
    while (card->posted_out != card->posted_in && (length = recv(card->socket, &it, sizeof it, MSG_DONTWAIT)) >= 8) {
        unsigned slot = card->posted_out++ % DEPTH;
        memcpy((char *)card->posted[slot].address + HEADER, it.bytes, length - 8);
        card->done[card->done_in++ % DEPTH] = (struct ibv_wc){
            .wr_id = card->posted[slot].id, .qp_num = card->datagram_pair, .byte_len = HEADER + length - 8,
            .src_qp = it.pair, .slid = it.lid, .wc_flags = it.is_global ? IBV_WC_GRH : 0};
    }
}

static int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *out) {
    struct card *card = CARD(cq);
    int count = 0;
    take_in(card);
    while (count < room && card->done_out != card->done_in) out[count++] = card->done[card->done_out++ % DEPTH];
    return count;
}

struct ibv_device **ibv_get_device_list(int *count) {
    struct dirent **entries;
    *count = scandir(getenv("VERBS_SYSFS"), &entries, NULL, NULL);
    struct ibv_device **list = calloc(*count + 1, sizeof *list);
    for (int i = 0; i < *count; i++) strcpy((list[i] = calloc(1, sizeof **list))->name, entries[i]->d_name);
    return list;
}

struct ibv_context *ibv_open_device(struct ibv_device *device) {
    struct card *card = calloc(1, sizeof *card);
    char word[64] = "0";
    setting(device->name, "fabric", card->fabric);
    setting(device->name, "ports/1/lid", word);
    card->lid = strtol(word, NULL, 0);
    card->needs_grh = setting(device->name, "grh", word);
    card->socket = socket(AF_UNIX, SOCK_DGRAM, 0);
    card->context.ops = (struct ibv_context_ops){.poll_cq = poll_cq, .post_send = post_send, .post_recv = post_recv};
    return &card->context;
}

int ibv_query_port(struct ibv_context *context, uint8_t number, struct _compat_ibv_port_attr *out) {
    struct ibv_port_attr *port = (void *)out;
    port->active_mtu = IBV_MTU_4096;
    port->flags = ((struct card *)context)->needs_grh ? IBV_QPF_GRH_REQUIRED : 0;
    return 0;
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context) {
    struct ibv_comp_channel *channel = object(sizeof *channel, context);
    channel->fd = CARD(channel)->socket;
    return channel;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *wanted) {
    static _Atomic unsigned made = 2;
    struct pair *pair = object(sizeof *pair, pd->context);
    int is_datagram = wanted->qp_type == IBV_QPT_UD;
    pair->qp.qp_num = getpid() % 4096 * 4096 + made++;
    pair->own = name(CARD(pd), CARD(pd)->lid, pair->qp.qp_num);
    pair->socket = is_datagram ? dup(CARD(pd)->socket) : socket(AF_UNIX, SOCK_DGRAM, 0);
    if (is_datagram) CARD(pd)->datagram_pair = pair->qp.qp_num;
    return bind(pair->socket, (void *)&pair->own, sizeof pair->own) ? NULL : &pair->qp;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *to, int mask) {
    if (!(mask & IBV_QP_AV)) return 0;
    ((struct pair *)qp)->peer = name(CARD(qp), to->ah_attr.dlid, to->dest_qp_num);
    return CARD(qp)->needs_grh && !to->ah_attr.is_global ? EINVAL : 0;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *to) {
    errno = EINVAL;
    if (CARD(pd)->needs_grh && !to->is_global) return NULL;
    struct route *route = object(sizeof *route, pd->context);
    route->attributes = *to;
    return &route->ah;
}

int ibv_init_ah_from_wc(struct ibv_context *context, uint8_t port, struct ibv_wc *done, struct ibv_grh *header,
                        struct ibv_ah_attr *out) {
    *out = (struct ibv_ah_attr){.dlid = done->slid, .grh.dgid.raw = {done->wc_flags & IBV_WC_GRH ? 0xfe : 0}};
    return 0;
}

int ibv_destroy_qp(struct ibv_qp *qp) {
    close(((struct pair *)qp)->socket);
    return unlink(((struct pair *)qp)->own.sun_path);
}

int ibv_close_device(struct ibv_context *context) { return close(((struct card *)context)->socket); }
const char *ibv_get_device_name(struct ibv_device *device) { return device->name; }
struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) { return object(sizeof(struct ibv_pd), context); }
struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *at, size_t size, int access) {
    return object(sizeof(struct ibv_mr), pd->context);
}
struct ibv_cq *ibv_create_cq(struct ibv_context *context, int depth, void *user, struct ibv_comp_channel *channel,
                             int vector) {
    return object(sizeof(struct ibv_cq), context);
}

/* A lab's agents are short-lived, so nothing else is freed. */
int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **user) { return -1; }
void ibv_ack_cq_events(struct ibv_cq *cq, unsigned count) {}
void ibv_free_device_list(struct ibv_device **list) {}
int ibv_dealloc_pd(struct ibv_pd *pd) { return 0; }
int ibv_dereg_mr(struct ibv_mr *mr) { return 0; }
int ibv_destroy_ah(struct ibv_ah *ah) { return 0; }
int ibv_destroy_comp_channel(struct ibv_comp_channel *channel) { return 0; }
int ibv_destroy_cq(struct ibv_cq *cq) { return 0; }
