/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Tracepoints. Names are fixed arrays, which every supported kernel assigns alike. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM krping

#if !defined(KRPING_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define KRPING_TRACE_H

#include <linux/tracepoint.h>

#include "fabric/fabric.h"

#define KRPING_TRACE_NAME	32

TRACE_EVENT(krping_cm_event,
	    TP_PROTO(const struct krping_end *end, const struct rdma_cm_event *event),
	    TP_ARGS(end, event),
	    TP_STRUCT__entry(__field(u32, run) __field(bool, server) __field(int, status)
			     __array(char, event, KRPING_TRACE_NAME)),
	    TP_fast_assign(__entry->run = end->run->id;
			   __entry->server = end->server;
			   __entry->status = event->status;
			   strscpy_pad(__entry->event, rdma_event_msg(event->event),
				       KRPING_TRACE_NAME);),
	    TP_printk("run=%u end=%s event=\"%s\" status=%d", __entry->run,
		      __entry->server ? "server" : "client", __entry->event, __entry->status));

TRACE_EVENT(krping_post,
	    TP_PROTO(const struct krping_req *req, const char *request),
	    TP_ARGS(req, request),
	    TP_STRUCT__entry(__field(u32, run) __field(u32, qp) __field(u32, length)
			     __field(int, flags) __array(char, request, KRPING_TRACE_NAME)),
	    TP_fast_assign(__entry->run = req->conn->end->run->id;
			   __entry->qp = req->conn->qp->qp_num;
			   __entry->length = req->sge.length;
			   __entry->flags = req->is_receive ? 0 : req->wr.send_flags;
			   strscpy_pad(__entry->request, request, KRPING_TRACE_NAME);),
	    TP_printk("run=%u qp=%u request=%s length=%u flags=%#x", __entry->run, __entry->qp,
		      __entry->request, __entry->length, __entry->flags));

TRACE_EVENT(krping_completion,
	    TP_PROTO(const struct krping_conn *conn, const char *request, const struct ib_wc *wc),
	    TP_ARGS(conn, request, wc),
	    TP_STRUCT__entry(__field(u32, run) __field(u32, qp) __field(u32, length)
			     __field(u32, vendor_err) __array(char, request, KRPING_TRACE_NAME)
			     __array(char, status, KRPING_TRACE_NAME)),
	    TP_fast_assign(__entry->run = conn->end->run->id;
			   __entry->qp = conn->qp->qp_num;
			   __entry->length = wc->byte_len;
			   __entry->vendor_err = wc->status ? wc->vendor_err : 0;
			   strscpy_pad(__entry->request, request, KRPING_TRACE_NAME);
			   strscpy_pad(__entry->status, ib_wc_status_msg(wc->status),
				       KRPING_TRACE_NAME);),
	    TP_printk("run=%u qp=%u request=%s status=\"%s\" length=%u vendor_err=%#x",
		      __entry->run, __entry->qp, __entry->request, __entry->status,
		      __entry->length, __entry->vendor_err));

TRACE_EVENT(krping_register,
	    TP_PROTO(const struct krping_mr *mr),
	    TP_ARGS(mr),
	    TP_STRUCT__entry(__field(u32, run) __field(u32, key) __field(int, access)
			     __field(u64, iova) __field(u64, length)),
	    TP_fast_assign(__entry->run = mr->reg.conn->end->run->id;
			   __entry->key = mr->ib->rkey;
			   __entry->access = mr->reg.reg.access;
			   __entry->iova = mr->ib->iova;
			   __entry->length = mr->ib->length;),
	    TP_printk("run=%u key=%#x iova=%#llx length=%llu access=%#x", __entry->run,
		      __entry->key, __entry->iova, __entry->length, __entry->access));

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH fabric
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
