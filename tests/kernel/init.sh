#!/busybox sh
# shellcheck shell=sh
# Process 1 of the guest: moves onto the machine's files, runs the tests, and powers off.
set -e
/busybox mkdir /bin /root-to-be
/busybox --install -s /bin
export PATH=/bin
while read -r module; do
    # A driver for a feature that the emulated processor lacks may refuse.
    insmod "/modules/$module" || true
done </modules/order

mount -t 9p -o ro,cache=loose,msize=262144 machine /root-to-be
for kind in proc:proc sysfs:sys devtmpfs:dev tmpfs:run tmpfs:tmp; do
    mount -t "${kind%:*}" guest "/root-to-be/${kind#*:}"
done
# A lab links to what is in /dev as it starts, before it has made any RDMA device.
mkdir -p /root-to-be/dev/shm /root-to-be/dev/infiniband
cp -r /lab /busybox /root-to-be/tmp

export PATH=/usr/sbin:/usr/bin:/sbin:/bin
# shellcheck disable=SC2016 # the guest's next shell expands it
exec /busybox switch_root /root-to-be /bin/sh -c '
    /tmp/lab/tests --test-threads 1 --color never $(cat /tmp/lab/chosen) && echo "The kernel lab passed."
    /tmp/busybox reboot -f'
