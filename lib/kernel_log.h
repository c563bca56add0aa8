/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Detection of kernel reports: WARN, BUG, oops, sanitizer, lockdep and stall messages. */
#ifndef KRPING_KERNEL_LOG_H
#define KRPING_KERNEL_LOG_H

#include <linux/types.h>

#define KRPING_REPORT_LINE_LEN	176

int krping_init_kernel_log(void);
void krping_exit_kernel_log(void);
u32 krping_get_report_count(void);
bool krping_read_report(u32 index, char line[KRPING_REPORT_LINE_LEN]);

#endif
