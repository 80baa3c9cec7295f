#include "exporter/probes/iterator_reading.h"

#include <errno.h>
#include <glib.h>
#include <unistd.h>

static int refill(struct iterator_reading *reading)
{
	ssize_t n;

	if (reading->fd < 0)
		return reading->fd;

	/* The kernel says EAGAIN after a million objects with nothing to report. */
	do
		n = read(reading->fd, reading->buffer, sizeof(reading->buffer));
	while (n < 0 && (errno == EAGAIN || errno == EINTR));
	if (n < 0)
		return -errno;
	reading->at = 0;
	reading->held = n;
	return n > 0;
}

int iterator_read(struct iterator_reading *reading, void *ret_record, size_t record_bytes)
{
	for (size_t done = 0; done < record_bytes;) {
		int r = reading->at < reading->held ? 1 : refill(reading);

		if (r <= 0)
			return r;

		size_t part = MIN(record_bytes - done, reading->held - reading->at);

		memcpy((char *)ret_record + done, reading->buffer + reading->at, part);
		reading->at += part;
		done += part;
	}
	return 1;
}
