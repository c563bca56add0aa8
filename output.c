// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* A growing text that a run appends to and a descriptor reads from. */
#include <linux/fs.h>
#include <linux/slab.h>

#include "krping.h"

/* For a command that got none of its own. Its first reference is never dropped. */
struct krping_output krping_no_output = {
	.ref = KREF_INIT(1),
	.lock = __MUTEX_INITIALIZER(krping_no_output.lock),
	.err = -ENOMEM,
};

struct krping_output *krping_output_create(size_t limit)
{
	struct krping_output *output = kzalloc(sizeof(*output), GFP_KERNEL_ACCOUNT);

	if (!output)
		return NULL;
	kref_init(&output->ref);
	mutex_init(&output->lock);
	output->limit = limit;
	return output;
}

static void free_output(struct kref *ref)
{
	struct krping_output *output = container_of(ref, struct krping_output, ref);

	kvfree(output->text);
	kfree(output);
}

void krping_output_put(struct krping_output *output)
{
	if (output)
		kref_put(&output->ref, free_output);
}

static int make_room(struct krping_output *output, size_t more)
{
	size_t room = output->len + more;
	char *text;

	if (room <= output->room)
		return 0;
	if (room > output->limit)
		return -EFBIG;
	room = min(2 * room, output->limit);
	text = kvmalloc(room, GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!text)
		return -ENOMEM;
	if (output->len)
		memcpy(text, output->text, output->len);
	kvfree(output->text);
	output->text = text;
	output->room = room;
	return 0;
}

void krping_print(struct krping_output *output, const char *fmt, ...)
{
	va_list args;
	size_t len;

	va_start(args, fmt);
	len = vsnprintf(NULL, 0, fmt, args);
	va_end(args);

	mutex_lock(&output->lock);
	if (!output->err)
		output->err = make_room(output, len + 1);
	if (!output->err) {
		va_start(args, fmt);
		output->len += vscnprintf(output->text + output->len, len + 1, fmt, args);
		va_end(args);
	}
	mutex_unlock(&output->lock);
}

/* Text that lacks lines ends in an error, so that nobody takes it for the whole. */
ssize_t krping_output_read(struct krping_output *output, char __user *to, size_t len)
{
	ssize_t ret;

	if (mutex_lock_killable(&output->lock))
		return -EINTR;
	output->was_read = true;
	ret = simple_read_from_buffer(to, len, &output->cursor, output->text, output->len);
	if (!ret && len)
		ret = output->err;
	mutex_unlock(&output->lock);
	return ret;
}

/* Only from the cursor: to rewind a snapshot would pass off old counters as new. */
loff_t krping_output_seek(struct krping_output *output, loff_t offset, int whence)
{
	loff_t ret = -ESPIPE;

	mutex_lock(&output->lock);
	if (whence == SEEK_SET && offset == output->cursor)
		ret = output->cursor;
	if (whence == SEEK_CUR && offset <= 0 && offset >= -output->cursor) {
		output->cursor += offset;
		ret = output->cursor;
	}
	mutex_unlock(&output->lock);
	return ret;
}
