/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Calling verbs, in a way that lets a debug kernel make each of them fail. */
#ifndef KRPING_FAULT_H
#define KRPING_FAULT_H

#include <linux/err.h>
#include <linux/types.h>

#ifdef CONFIG_FAULT_INJECTION_DEBUG_FS
bool krping_inject_fault(void);
void krping_faults_init(void);
void krping_faults_exit(void);
#else
static inline bool krping_inject_fault(void)
{
	return false;
}

static inline void krping_faults_init(void) {}
static inline void krping_faults_exit(void) {}
#endif

#define krping_try(call)	(krping_inject_fault() ? -EIO : (call))

/* These two record a failure in @end. */
#define krping_call(end, verb, ...) ({						\
	int __ret = krping_try(verb(__VA_ARGS__));				\
	__ret ? krping_verb_failed(end, __ret, #verb) : 0;			\
})
#define krping_create(end, verb, ...) ({					\
	void *__new = krping_inject_fault() ? ERR_PTR(-EIO) : verb(__VA_ARGS__);\
	if (IS_ERR_OR_NULL(__new)) {						\
		krping_verb_failed(end, PTR_ERR(__new), #verb);			\
		__new = NULL;							\
	}									\
	__new;									\
})

#endif
