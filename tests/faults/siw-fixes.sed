# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Fixes for the bugs of siw that races and failing allocations run into.

/^static void siw_cm_llp_state_change(struct sock \*sk)$/,/^}/ {
	s/case TCP_CLOSE_WAIT:/& if (cep->state == SIW_EPSTATE_LISTENING) break;/
}

# The queue would be freed a second time with its QP.
/^static int siw_qp_readq_init(/,/^}/ s/vfree(qp->irq);/& qp->irq = NULL;/

# The page list has no owner yet when siw_mr_add_mem() fails.
/^struct ib_mr \*siw_alloc_mr(/,/^}/ s/if (mr->mem)$/if (!mr->mem) kfree(pbl); else/

# The socket callbacks also run in process context.
s/\(read_\(un\)\?lock\)(&sk->sk_callback_lock)/\1_bh(\&sk->sk_callback_lock)/
