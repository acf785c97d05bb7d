#!/bin/sh
# Installs the system packages that are missing for the given purposes, and says so.
set -eu
PATH=$PATH:/usr/sbin:/sbin

# purpose, command or file, apt package, dnf package
needs='
build cc         gcc           gcc
build make       make          make
dist  dpkg-deb   dpkg          dpkg
dist  rpmbuild   rpm           rpm-build
dist  pip3       python3-pip   python3-pip
lab   ip         iproute2      iproute
lab   tc         iproute2      iproute-tc
lab   nft        nftables      nftables
lab   unshare    util-linux    util-linux
lab   nsenter    util-linux    util-linux
lab   setpriv    util-linux    util-linux
lab   hostname   hostname      hostname
test  ping       iputils-ping  iputils
test  faketime   faketime      libfaketime
test  scontrol   slurm-client  slurm
test  slurmctld  slurmctld     slurm-slurmctld
test  slurmd     slurmd        slurm-slurmd
test  ssh        openssh-client openssh-clients
test  sshd       openssh-server openssh-server
test  munged     munge         munge
test  promtool   prometheus    golang-github-prometheus
test  script     bsdutils      /usr/bin/script
test  objdump    binutils      binutils
test  man        man-db        man-db
test  chromium   chromium      chromium
test  systemd-analyze systemd  systemd
test  ansible    ansible-core  ansible-core
test  dpkg-deb   dpkg          dpkg
test  /usr/include/infiniband/verbs.h libibverbs-dev rdma-core-devel
test  /usr/include/rdma/rdma_cma.h librdmacm-dev rdma-core-devel
test  lldpd      lldpd         lldpd
test  mpirun     openmpi-bin   openmpi
test  mpicc      openmpi-bin   openmpi-devel
test  /usr/share/doc/libopenmpi-dev libopenmpi-dev openmpi-devel
test  ibsim      ibsim-utils   ibsim
test  opensm     opensm        opensm
test  perfquery  infiniband-diags infiniband-diags
bench iperf3     iperf3        iperf3
bench clush      clustershell  clustershell
bench fping      fping         fping
bench time       time          time
fuzz  c++        g++           gcc-c++
kernel qemu-system-x86_64 qemu-system-x86 qemu-system-x86
kernel busybox   busybox-static busybox
kernel depmod    kmod          kmod
kernel mmdebstrap mmdebstrap   mmdebstrap
kernel ib_write_bw perftest     perftest
kernel /etc/libibverbs.d/rxe.driver ibverbs-providers libibverbs
recent-slurm mmdebstrap mmdebstrap mmdebstrap
released git     git           git
lint  ansible-lint ansible-lint ansible-lint
lint  git        git           git
lint  shellcheck shellcheck    ShellCheck
'

if [ $# -eq 0 ]; then
    echo "usage: $0 build|dist|lab|test|bench|fuzz|kernel|recent-slurm|released|lint..." >&2
    exit 2
fi

manager=dnf
if command -v apt-get >/dev/null; then manager='apt-get'; fi

packages=$(echo "$needs" | while read -r purpose program apt dnf; do
    case " $* " in *" $purpose "*) ;; *) continue ;; esac
    if [ -z "$program" ] || [ -e "/$program" ] || command -v "$program" >/dev/null; then continue; fi
    if [ $manager = dnf ]; then echo "$dnf"; else echo "$apt"; fi
done | sort -u | xargs)
[ -n "$packages" ] || exit 0

if ! command -v $manager >/dev/null; then
    echo "Found neither apt-get nor dnf. Install these, then try again: $packages" >&2
    exit 1
fi

as_root() {
    if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

echo "Installing missing system packages with $manager: $packages"
# shellcheck disable=SC2086 # one word per package
if [ $manager = dnf ]; then
    as_root dnf install -y $packages || {
        echo "On RHEL and its relatives some of these are in EPEL: dnf install epel-release" >&2
        exit 1
    }
else
    # Debian starts a daemon as it installs it, and at every boot. The lab starts its own, so a
    # policy holds the new ones back now, and they are disabled afterwards.
    daemons=$(echo "$packages" | xargs -n 1 | grep -x -e munge -e slurmctld -e slurmd -e prometheus -e lldpd -e opensm -e openssh-server | sed s/openssh-server/ssh/)
    policy=/usr/sbin/policy-rc.d
    if [ -n "$daemons" ] && [ ! -e $policy ] && [ ! -L $policy ]; then
        trap 'as_root rm -f $policy' EXIT
        trap 'exit 1' HUP INT TERM
        printf '#!/bin/sh\ncase "$*" in *munge* | *slurm* | *prometheus* | *lldpd* | *opensm* | *ssh*) exit 101 ;; esac\n' |
            as_root tee $policy >/dev/null
        as_root chmod 755 $policy
    fi
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends $packages
    if [ -n "$daemons" ] && [ -d /run/systemd/system ]; then
        as_root systemctl disable --quiet $daemons
        # Ubuntu starts sshd through a socket.
        case $daemons in *ssh*) as_root systemctl disable --quiet --now ssh.socket || true ;; esac
    fi
fi
