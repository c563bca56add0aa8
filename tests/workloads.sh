#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Every test with its options, in loopback.
. "$(dirname "$0")/lib.sh"

N=$((SLOW ? 5 : 70))

at_sizes() {
	local size

	for size in 1 64 4093 131072; do
		passes "$1,size=$size,count=$((size > 4093 ? N / 4 + 1 : N))" size=$size \
			count=$((size > 4093 ? N / 4 + 1 : N)) "${@:2}"
	done
}

unsupported() {
	loop "$1"
	expect EOPNOTSUPP "$2"
	has status=unsupported
}

for options in ping ping,server_inv ping,local_dma_lkey ping,mem_mode=dma ping,mem_mode=mr,server_inv \
	ping,simple ping,cq=event ping,poll wlat rlat slat {w,r,s}lat,validate wlat,qps=3,threads=2 \
	slat,srq,qps=3 slat,simple,inline=0 bw,op={write,read,send}{,\,duplex}{,\,validate} \
	bw,op={write,send},qps=5,threads=2,srq,validate,duplex bw,op=send,simple \
	bw,op=send,txdepth=1 bw,validate,txdepth=7,batch=3 bw,op=read,rd_atomic=1,cq=event \
	bw,op=send,cq=poll,inline=64 fr,txdepth=8 fr,validate,txdepth=2 fr,simple,txdepth=4; do
	t "$options" at_sizes "$options"
done
t conn at_sizes conn,connections=3 connections=3 rounds=1

if [ -n "$IWARP" ]; then
	t ping,read_inv at_sizes ping,read_inv
	t ping,read_inv,local_dma_lkey at_sizes ping,read_inv,local_dma_lkey,server_inv
	for options in ud ud,lat ud,bw mcast,group=239.1.1.1; do
		t "$options is unsupported on iWARP" unsupported "$options" "no datagrams"
	done
else
	t "read_inv is unsupported without iWARP" unsupported read_inv,count=1 READ_WITH_INV
	datagrams() {
		local size

		for size in 1 64 "$MTU"; do
			passes "$1,size=$size,count=$N" "size=$size" "count=$N" lost=0 duplicates=0
		done
		unsupported "$1,size=$((MTU + 1))" "over the MTU"
	}
	for options in ud ud,lat ud,bw ud,bw,validate,txdepth=5 mcast,group=239.1.1.1,qps=3; do
		t "$options" datagrams "$options"
	done
fi

if [ "$DRIVER" = siw ]; then
	t "write_imm is unsupported on siw" unsupported bw,op=write_imm WRITE_WITH_IMM
	t "atomics are unsupported on siw" unsupported lat,op=fetch_add "no atomics"
else
	for options in {lat,bw},op=write_imm{,\,validate} bw,op=write_imm,duplex,srq,qps=2; do
		t "$options" at_sizes "$options"
	done
	for options in {lat,bw},op={fetch_add,cmp_swap}{,\,validate\,qps=2}; do
		t "$options" passes "$options,count=$N" size=8 count=$N
	done
fi

t "a size past one MR is unsupported" unsupported rlat,size=64M "one MR"
t "a conn message past contiguous memory is unsupported" unsupported conn,size=64M,count=1 contiguous
t "an inline size past the device's is unsupported" unsupported slat,size=4K,inline=4K inline
t "fr proves the first, the last and one in 64" passes fr,count=130,size=8K,txdepth=16 verified=4
t "the settings in effect are shown" passes bw,count=64,size=32,txdepth=16,batch=2,qps=2 \
	txdepth=16 batch=2 inline=32 qps=2 cq=adaptive
t "the options of rdma_cm are taken" passes count=2,tos=32,ack_timeout=16,retry=3,rnr_retry=2 \
	"ignored=${IWARP:+ack_timeout,retry,rnr_retry}"

range() {
	local line sizes=''

	loop "$1,size=100..1000,count=3"
	expect OK
	for line in "${OUT[@]}"; do
		parse "$line"
		has status=ok count=3
		sizes+=" ${R[size]}"
	done
	[ "$sizes" = " 100 200 400 800 1000" ] || fail "the sizes were$sizes"
}
for test in ping slat bw fr,txdepth=4 conn; do
	t "a range of sizes: $test" range $test
done

longest_ping() {
	local limit

	loop size=64M,count=1
	[[ ${R[reason]} =~ past\ the\ ([0-9]+) ]] || skip "the device takes 64M"
	limit=${BASH_REMATCH[1]}
	passes "size=$limit,count=2"
	passes "fr,size=$limit,count=3,txdepth=2"
}
t "a message may fill the longest MR" longest_ping

at_address() {
	local address=$1

	[ -n "$address" ] || skip "set KRPING_ADDR6 and KRPING_LINK"
	passes_there() {
		run "loopback,addr6=$address,count=3,timeout=$TIMEOUT"
		[ "$ERRNO" = OK ]
	}
	# A new address takes a moment to become a GID.
	until_true "a ping over $address" passes_there
	[[ ${R[peer]} == "[${address%\%*}]:"* ]] || fail "the peer is ${R[peer]}"
}
t IPv6 at_address "${KRPING_ADDR6:-}"

link_local() {
	may_disrupt
	ip address add fe80::6b72/64 dev "$KRPING_LINK" nodad
	UNDO+=("ip address del fe80::6b72/64 dev $KRPING_LINK")
	at_address "fe80::6b72%$KRPING_LINK"
}
t "link-local IPv6" link_local
t "a source address" passes "count=2,src=$ADDR"

run_tests
