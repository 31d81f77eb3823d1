#include "plain_calls.h"

#include "daemon/pfw/shorthand.h"
#include "daemon/recording/deliver.h"

/* Which of a syscall's arguments its form has, as describe_argument in call_event.c gives them. */
static struct plan {
    bool is_plain;
    uint8_t mode_at; /* if not 0, the index of a mode, which the form lacks */
    struct {
        uint8_t index, role;
    } values[FORM_VALUES];
    struct call_form form;
} plans[MAX_SYSCALLS];

static bool add_value(struct plan *plan, enum role role, int index, const char *key, size_t length)
{
    int at = plan->form.value_count;

    if (!call_form_add(&plan->form, key, length))
        return false;
    plan->values[at].index = index;
    plan->values[at].role = role;
    return true;
}

static bool add_argument(struct plan *plan, const struct syscall_row *row, int index)
{
    enum role role = row->args[index].role;

    switch (role) {
    case ROLE_OFFSET:
        plan->form.is_positional = true;
        return true;
    case ROLE_MODE:
        plan->mode_at = index;
        return true;
    case ROLE_SKIP:
    case ROLE_DIR:
    case ROLE_PATH:
    case ROLE_COUNT:
    case ROLE_IOVEC:
        return true;
    case ROLE_FD:
    case ROLE_INT:
    case ROLE_UINT:
    case ROLE_LONG:
    case ROLE_RW_FLAGS:
        return add_value(plan, role, index, row->args[index].key, row->args[index].key_length);
    default:
        return false;
    }
}

static bool make_plan(struct plan *plan, const struct syscall_row *row)
{
    struct call_form *form = &plan->form;

    form->is_transfer = row->traits & TRAIT_TRANSFERS;
    if (!(row->traits & (TRAIT_SUMMABLE | TRAIT_OPENS)) && row->kind != CALL_CLOSE)
        return false;
    if (!call_form_begin(form, row->name, row->has_one_name ? NULL : row->syscall))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(row->args); i++)
        if (!add_argument(plan, row, i))
            return false;
    return !form->is_transfer || add_value(plan, ROLE_COUNT, 0, ARG_KEY_OF("count"));
}

__attribute__((constructor)) static void make_plans(void)
{
    for (size_t i = 0; i < syscall_row_count; i++)
        plans[i].is_plain = make_plan(&plans[i], &syscall_rows[i]);
}

static bool is_plain(const struct call_facts *call, const struct plan *plan)
{
    return plan->is_plain && !call->operation && !call->sums &&
           !(call->flags & ~EVENT_LAST_CLOSE) && call->targets[0].file &&
           !target_has_path(&call->targets[0]) &&
           !(plan->mode_at && open_creates(call->args[plan->mode_at - 1]));
}

static int64_t value_of(const struct call_facts *call, enum role role, int index)
{
    if (role == ROLE_SKIP)
        return 0;
    if (role == ROLE_COUNT)
        return call->count > INT64_MAX ? INT64_MAX : call->count;
    if (role == ROLE_LONG)
        return call->args[index];
    return role == ROLE_UINT ? (int64_t)(unsigned)call->args[index]
                             : (int64_t)(int)call->args[index];
}

uint8_t plain_call_deliver(struct process *process, uint8_t audience, const struct call_facts *call,
                           unsigned traits)
{
    const struct plan *plan = &plans[call->row - syscall_rows];
    struct plain_call plain;

    if (!is_plain(call, plan))
        return audience;
    plain.form = &plan->form;
    plain.tid[0] = call->tid[0];
    plain.tid[1] = call->tid[1];
    plain.traits = traits;
    plain.start_ns = call->start_ns;
    plain.end_ns = call->end_ns;
    plain.ret = call->ret;
    plain.storage_bytes = traits & EVENT_TELLS_SOURCE ? call->storage_bytes : 0;
#pragma GCC unroll 4
    for (int i = 0; i < FORM_VALUES; i++)
        plain.values[i] = value_of(call, plan->values[i].role, plan->values[i].index);
    plain.offset = plan->form.is_transfer ? call->offsets[0] : 0;
    return deliver_plain_call(process, audience, &plain, call->targets[0].file);
}
