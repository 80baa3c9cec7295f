/*
 * bcrypt is slow by design, so verdicts are remembered and one hash is computed at a time. A known
 * password therefore never waits, and wrong ones take one CPU at most. Client addresses take turns
 * at the hashing, so that one of them cannot keep out another's first request.
 */
#include "exporter/web/passwords.h"

#include <crypt.h>
#include <gnutls/crypto.h>
#include <string.h>

#include "exporter/web/request.h"

#define MAX_REMEMBERED 1024 /* of each verdict */
#define MAX_WAITING 64
#define DIGEST_BYTES 32
/*
 * Only this last part of a hash is compared. The salt has spare bits, which not every tool zeroes.
 */
#define BCRYPT_SUM_BYTES 31

enum verdict {
	VERDICT_WRONG,
	VERDICT_RIGHT,
	VERDICT_NONE
};

struct waiter {
	const char *client;
	uint64_t round;
};

struct passwords {
	unsigned char secret[DIGEST_BYTES];
	GMutex lock;
	GCond changed;
	/* Digests by verdict: apart, so that wrong passwords cannot push out right ones. */
	GHashTable *remembered[VERDICT_NONE];
	GQueue waiters; /* by round; the first one is hashing */
};

struct attempt {
	const char *password;
	const char *hash; /* another user's, if there is no such user */
	bool user_exists;
	GBytes *digest;
};

struct passwords *passwords_new(void)
{
	struct passwords *passwords = g_new0(struct passwords, 1);

	if (getentropy(passwords->secret, sizeof(passwords->secret)) < 0)
		g_error("the kernel gives no random bytes");
	g_mutex_init(&passwords->lock);
	g_cond_init(&passwords->changed);
	for (int i = 0; i < VERDICT_NONE; i++)
		passwords->remembered[i] = g_hash_table_new_full(
			g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
	return passwords;
}

void passwords_free(struct passwords *passwords)
{
	if (!passwords)
		return;
	for (int i = 0; i < VERDICT_NONE; i++)
		g_hash_table_unref(passwords->remembered[i]);
	g_cond_clear(&passwords->changed);
	g_mutex_clear(&passwords->lock);
	g_free(passwords);
}

static GBytes *digest_of(const struct passwords *passwords, const char *text)
{
	unsigned char digest[DIGEST_BYTES];

	if (gnutls_hmac_fast(GNUTLS_MAC_SHA256, passwords->secret, sizeof(passwords->secret), text,
			     strlen(text), digest) < 0)
		g_error("GnuTLS cannot compute SHA-256");
	return g_bytes_new(digest, sizeof(digest));
}

/* An unknown name borrows a user's hash, always the same, and so takes as long as a known one. */
static struct attempt attempt_of(const struct passwords *passwords, const GPtrArray *users,
				 const char *name, const char *password)
{
	g_autoptr(GBytes) lot = digest_of(passwords, name);
	struct attempt attempt = {
		.password = password,
		.hash = users->pdata[g_bytes_hash(lot) % (users->len / 2) * 2 + 1],
	};

	for (guint i = 0; i < users->len; i += 2) {
		const char *user = users->pdata[i];

		if (strlen(user) == strlen(name) && gnutls_memcmp(user, name, strlen(name)) == 0) {
			attempt.hash = users->pdata[i + 1];
			attempt.user_exists = true;
		}
	}

	g_autofree char *all =
		g_strdup_printf("%d%s%s:%s", attempt.user_exists, attempt.hash, name, password);

	attempt.digest = digest_of(passwords, all);
	return attempt;
}

static enum verdict compute(const struct attempt *attempt)
{
	g_autofree struct crypt_data *scratch = g_new0(struct crypt_data, 1);
	const char *hash = crypt_rn(attempt->password, attempt->hash, scratch, sizeof(*scratch));
	size_t start = strlen(attempt->hash) - BCRYPT_SUM_BYTES;
	bool same =
		hash && gnutls_memcmp(hash + start, attempt->hash + start, BCRYPT_SUM_BYTES) == 0;

	return same && attempt->user_exists ? VERDICT_RIGHT : VERDICT_WRONG;
}

static enum verdict recall(const struct passwords *passwords, const struct attempt *attempt)
{
	for (int verdict = 0; verdict < VERDICT_NONE; verdict++)
		if (g_hash_table_contains(passwords->remembered[verdict], attempt->digest))
			return verdict;
	return VERDICT_NONE;
}

static void remember(GHashTable *digests, GBytes *digest)
{
	if (g_hash_table_size(digests) == MAX_REMEMBERED)
		g_hash_table_remove_all(digests);
	g_hash_table_add(digests, g_bytes_ref(digest));
}

/*
 * Each client address gets one place in each round. If the queue is full, its last entry is
 * dropped.
 */
static void join_queue(struct passwords *passwords, struct waiter *waiter)
{
	GList *link = passwords->waiters.head;

	waiter->round = link ? ((struct waiter *)link->data)->round : 0;
	for (; link && ((struct waiter *)link->data)->round <= waiter->round; link = link->next)
		if (g_str_equal(((struct waiter *)link->data)->client, waiter->client))
			waiter->round++;
	g_queue_insert_before(&passwords->waiters, link, waiter);
	if (passwords->waiters.length > MAX_WAITING &&
	    g_queue_pop_tail(&passwords->waiters) != waiter)
		g_cond_broadcast(&passwords->changed);
}

/* Gives no verdict if there is no room to wait, or if the client leaves while it waits. */
static enum verdict judge(struct passwords *passwords, const struct attempt *attempt,
			  const struct http_request *request)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&passwords->lock);
	struct waiter waiter = { .client = http_request_client(request) };
	enum verdict verdict = recall(passwords, attempt);
	bool waited = false;

	if (verdict != VERDICT_NONE)
		return verdict;
	join_queue(passwords, &waiter);
	for (; verdict == VERDICT_NONE && g_queue_index(&passwords->waiters, &waiter) > 0;
	     waited = true) {
		g_cond_wait(&passwords->changed, &passwords->lock);
		verdict = recall(passwords, attempt);
	}

	if (verdict == VERDICT_NONE && g_queue_peek_head(&passwords->waiters) == &waiter &&
	    !(waited && http_abandoned(request))) {
		g_mutex_unlock(&passwords->lock);
		verdict = compute(attempt);
		g_mutex_lock(&passwords->lock);
		remember(passwords->remembered[verdict], attempt->digest);
	}
	if (g_queue_remove(&passwords->waiters, &waiter))
		g_cond_broadcast(&passwords->changed);
	return verdict;
}

/* Returns "name:password", or NULL. */
static char *read_credentials(const struct http_request *request)
{
	const char *header = http_header(request, MHD_HTTP_HEADER_AUTHORIZATION);
	size_t size_bytes;

	if (!header || g_ascii_strncasecmp(header, "Basic ", strlen("Basic ")) != 0)
		return NULL;

	g_autofree char *bytes = (char *)g_base64_decode(header + strlen("Basic "), &size_bytes);

	if (!size_bytes || memchr(bytes, '\0', size_bytes) || !memchr(bytes, ':', size_bytes))
		return NULL;
	return g_strndup(bytes, size_bytes);
}

bool passwords_admit(struct passwords *passwords, const GPtrArray *users,
		     struct http_request *request)
{
	if (!users->len)
		return true;

	g_autofree char *credentials = read_credentials(request);
	enum verdict verdict = VERDICT_WRONG;

	if (credentials) {
		g_auto(GStrv) parts = g_strsplit(credentials, ":", 2);
		struct attempt attempt = attempt_of(passwords, users, parts[0], parts[1]);

		verdict = judge(passwords, &attempt, request);
		g_bytes_unref(attempt.digest);
	}

	if (verdict == VERDICT_WRONG) {
		http_add_header(request, MHD_HTTP_HEADER_WWW_AUTHENTICATE,
				"Basic realm=\"cpulens\", charset=\"UTF-8\"");
		http_fail(request, MHD_HTTP_UNAUTHORIZED,
			  "the user or the password is missing or wrong");
	} else if (verdict == VERDICT_NONE) {
		http_add_header(request, MHD_HTTP_HEADER_RETRY_AFTER, "1");
		http_fail(request, MHD_HTTP_TOO_MANY_REQUESTS,
			  "%d passwords are waiting to be checked, which is the limit: try again",
			  MAX_WAITING);
	}
	return verdict == VERDICT_RIGHT;
}
