/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * The layer between the tests and the kernel's RDMA stack.
 *
 * Its functions record a failure in the end, with the reason, before they
 * return an errno or NULL. Callers only pass that on. What they create belongs
 * to the end's innermost scope, and goes when that scope is left.
 */
#ifndef KRPING_FABRIC_H
#define KRPING_FABRIC_H

#include "fabric/end.h"
#include "fabric/wait.h"
#include "fabric/queue.h"
#include "fabric/buffer.h"
#include "fabric/cm.h"
#include "fabric/control.h"
#include "fabric/meter.h"

#endif
