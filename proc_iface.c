// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* /proc/krping: commands in, lines out. */
#include <linux/capability.h>
#include <linux/fs.h>
#include <linux/module.h>
#include <linux/proc_fs.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/user_namespace.h>

#include "krping.h"

/* Only a persistent server, with a line for each client, ever writes this much. */
#define MAX_READ_BACK	SZ_16M

static struct proc_dir_entry *entry;

/* Guards each file's private_data: the output that it reads, which threads may share. */
static DEFINE_SPINLOCK(files_lock);

static struct krping_output *get_output(struct file *file)
{
	struct krping_output *output;

	spin_lock(&files_lock);
	output = file->private_data;
	if (output)
		kref_get(&output->ref);
	spin_unlock(&files_lock);
	return output;
}

static void set_output(struct file *file, struct krping_output *output, bool replace)
{
	struct krping_output *old = NULL;

	spin_lock(&files_lock);
	if (replace || !file->private_data) {
		old = file->private_data;
		kref_get(&output->ref);
		file->private_data = output;
	}
	spin_unlock(&files_lock);
	krping_output_put(old);
}

static int take_snapshot(struct file *file)
{
	struct krping_output *output = krping_output_create(INT_MAX);

	if (!output)
		return -ENOMEM;
	krping_show(output);
	set_output(file, output, false);
	krping_output_put(output);
	return 0;
}

static struct krping_output *get_readable(struct file *file)
{
	if (!READ_ONCE(file->private_data) && take_snapshot(file))
		return NULL;
	return get_output(file);
}

static ssize_t krping_read(struct file *file, char __user *to, size_t len, loff_t *pos)
{
	struct krping_output *output = get_readable(file);
	ssize_t ret;

	if (!output)
		return -ENOMEM;
	ret = krping_output_read(output, to, len);
	krping_output_put(output);
	return ret;
}

/* "head" and the shell's "read" seek back over what they did not want. */
static loff_t krping_seek(struct file *file, loff_t offset, int whence)
{
	struct krping_output *output = get_readable(file);
	loff_t ret;

	if (!output)
		return -ENOMEM;
	ret = krping_output_seek(output, offset, whence);
	krping_output_put(output);
	return ret;
}

static int run_command(const char __user *from, size_t len, struct krping_output *output)
{
	char *command;
	int err;

	if (len > KRPING_MAX_COMMAND)
		return krping_refuse(-E2BIG, "a command may be "
				     __stringify(KRPING_MAX_COMMAND) " bytes long", output);
	command = memdup_user_nul(from, len);
	if (IS_ERR(command))
		return PTR_ERR(command);
	err = krping_execute(command, len, output);
	kfree(command);
	return err;
}

/* The opener counts too, so that nobody can lend the file to a setuid program. */
static bool may_command(struct file *file)
{
	return capable(CAP_NET_ADMIN) && file_ns_capable(file, &init_user_ns, CAP_NET_ADMIN);
}

static void note_stop(struct krping_output *output, const char __user *from, size_t len)
{
	mutex_lock(&output->lock);
	output->was_read = false;
	output->stopped.pid = current->pid;
	output->stopped.from = from;
	output->stopped.len = len;
	output->stopped.when = jiffies;
	mutex_unlock(&output->lock);
}

/*
 * "stop" ends a write with EINTR, which dash, dd and Python answer by writing
 * again. That would start the run anew, and nothing could stop it for good.
 */
static bool is_retry_after_stop(struct file *file, const char __user *from, size_t len)
{
	struct krping_output *last = get_output(file);
	bool retry;

	if (!last)
		return false;
	mutex_lock(&last->lock);
	retry = !last->was_read && last->stopped.pid == current->pid &&
		last->stopped.from == from &&
		last->stopped.len == len && time_before(jiffies, last->stopped.when + HZ / 2);
	if (retry)
		last->stopped.len = 0;
	mutex_unlock(&last->lock);
	krping_output_put(last);
	return retry;
}

static ssize_t krping_write(struct file *file, const char __user *from, size_t len, loff_t *pos)
{
	struct krping_output *output;
	int err;

	if (!len)
		return 0;
	if (!may_command(file))
		return -EPERM;
	if (is_retry_after_stop(file, from, len))
		return -ECANCELED;
	output = krping_output_create(MAX_READ_BACK);
	/* The last command's pass must not be read back for this one. */
	set_output(file, output ?: &krping_no_output, true);
	if (!output)
		return -ENOMEM;

	/* Without the reference, rmmod would wait for the run, beyond any signal's reach. */
	if (try_module_get(THIS_MODULE)) {
		err = run_command(from, len, output);
		module_put(THIS_MODULE);
	} else {
		err = -ENODEV;
	}
	if (err == -EINTR && !signal_pending(current))
		note_stop(output, from, len);
	krping_output_put(output);
	return err ?: len;
}

static int krping_release(struct inode *inode, struct file *file)
{
	krping_output_put(file->private_data);
	return 0;
}

/* As a stream the file has no position lock, which a write would hold for its whole run. */
static int krping_open(struct inode *inode, struct file *file)
{
	stream_open(inode, file);
	file->f_mode |= FMODE_LSEEK;
	return 0;
}

static const struct proc_ops krping_proc_ops = {
	.proc_open	= krping_open,
	.proc_lseek	= krping_seek,
	.proc_read	= krping_read,
	.proc_write	= krping_write,
	.proc_release	= krping_release,
};

int krping_proc_create(void)
{
	entry = proc_create("krping", 0644, NULL, &krping_proc_ops);
	return entry ? 0 : -ENOMEM;
}

void krping_proc_remove(void)
{
	proc_remove(entry);
}
