/* Loaded with ctypes into each interpreter, and built against that interpreter's own headers. */
#define Py_BUILD_CORE
#include <Python.h>

#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#include "bpf/python_walk.h"
#include "daemon/unwinder/python_lines.h"
#include "daemon/unwinder/python_versions.h"

#include <stdbool.h>

#ifdef Py_GIL_DISABLED
#define IS_FREE_THREADED true
#else
#define IS_FREE_THREADED false
#endif

#if PY_MINOR_VERSION <= 10
typedef PyFrameObject frame_type;
#define PREVIOUS f_back
#define TOP_FRAME(state) ((state)->frame)
#else
typedef _PyInterpreterFrame frame_type;
#define PREVIOUS previous
#if PY_MINOR_VERSION <= 12
#define TOP_FRAME(state) ((state)->cframe->current_frame)
#else
#define TOP_FRAME(state) ((state)->current_frame)
#endif
#endif

#if PY_MINOR_VERSION <= 12
#define CODE f_code
#else
#define CODE f_executable
#endif

WALK_INLINE bool read_job(struct python_walk *walk __attribute__((unused)), void *to, __u64 size,
                          __u64 address)
{
    return memcpy(to, (void *)address, size);
}

#define EXPECT(condition) \
    if (!(condition))     \
    return #condition
#define AT(ours, type, field) EXPECT(layout->ours == offsetof(type, field))

static const char *check_threads(const struct python_layout *layout)
{
    typedef struct _gil_runtime_state gil;

    AT(runtime_interpreters, _PyRuntimeState, interpreters.head);
    AT(interpreter_next, PyInterpreterState, next);
    AT(gil_holder, gil, last_holder);
    AT(gil_holder + 8u, gil, locked);
    AT(gil_holder + 16u, gil, switch_number);
    EXPECT(layout->gil_holder + GIL_TAIL_SIZE == sizeof(gil));
    AT(thread_id, PyThreadState, thread_id);
    EXPECT(THREAD_NEXT == offsetof(PyThreadState, next));
    EXPECT(THREAD_INTERPRETER == offsetof(PyThreadState, interp));
#ifndef Py_GIL_DISABLED
    AT(interpreter_collecting, PyInterpreterState, gc.collecting);
    EXPECT(GENERATION_SIZE == sizeof(struct gc_generation));
    EXPECT(BEING_COLLECTED == _PyGC_PREV_MASK_COLLECTING);
#if PY_VERSION_HEX >= 0x030e0000 && PY_VERSION_HEX < 0x030e0500
    AT(interpreter_generations, PyInterpreterState, gc.young);
#else
    AT(interpreter_generations, PyInterpreterState, gc.generations);
#endif
#endif
#if PY_MINOR_VERSION <= 10
    AT(interpreter_threads, PyInterpreterState, tstate_head);
    AT(thread_frame, PyThreadState, frame);
#else
    AT(interpreter_threads, PyInterpreterState, threads.head);
#endif
#if PY_MINOR_VERSION <= 11
    AT(runtime_gil, _PyRuntimeState, ceval.gil);
#else
    AT(interpreter_gil, PyInterpreterState, ceval.gil);
#endif
#if PY_MINOR_VERSION == 10
    AT(thread_call, PyThreadState, cframe);
    AT(call_previous, CFrame, previous);
#elif PY_MINOR_VERSION == 11 || PY_MINOR_VERSION == 12
    AT(thread_call, PyThreadState, cframe);
    AT(call_frame, _PyCFrame, current_frame);
#elif PY_MINOR_VERSION >= 13
    AT(thread_frame, PyThreadState, current_frame);
#endif
    return "";
}

static const char *check_frames(const struct python_layout *layout)
{
    AT(frame_previous, frame_type, PREVIOUS);
    AT(frame_code, frame_type, CODE);
    EXPECT(layout->frame_size <= sizeof(frame_type));
    EXPECT(layout->frame_size >= layout->frame_instruction + 8);
    EXPECT(layout->frame_size > layout->frame_owner);
#if PY_MINOR_VERSION <= 10
    AT(frame_instruction, frame_type, f_lasti);
#else
    AT(frame_owner, frame_type, owner);
    EXPECT(OWNED_BY_GENERATOR == FRAME_OWNED_BY_GENERATOR);
    EXPECT(OWNED_BY_EVALUATOR == FRAME_OWNED_BY_FRAME_OBJECT + 1);
    AT(code_size, PyCodeObject, co_code_adaptive);
    AT(code_first_traceable, PyCodeObject, _co_firsttraceable);
#endif
#if PY_MINOR_VERSION == 11
    AT(frame_owner - 1u, frame_type, is_entry);
    AT(call_previous, _PyCFrame, previous);
#endif
#if PY_MINOR_VERSION == 11 || PY_MINOR_VERSION == 12
    AT(frame_instruction, frame_type, prev_instr);
#elif PY_MINOR_VERSION >= 13
    AT(frame_instruction, frame_type, instr_ptr);
#endif
#if PY_MINOR_VERSION >= 14 && defined(Py_GIL_DISABLED)
    AT(frame_copy, frame_type, tlbc_index);
    AT(code_copies, PyCodeObject, co_tlbc);
#endif
    return "";
}

static const char *check_objects(const struct python_layout *layout)
{
    PyASCIIObject string = {.state = {.kind = 4, .compact = 1, .ascii = 1}};
    uint32_t state;

    memcpy(&state, &string.state, sizeof(state));
    EXPECT(state == (4u | STRING_IS_COMPACT | STRING_IS_ASCII) << layout->string_kind_bit);
    AT(object_type, PyObject, ob_type);
    AT(object_type + 8u, PyVarObject, ob_size);
    AT(object_type + 8u, PyASCIIObject, length);
    AT(object_type + 24u, PyASCIIObject, state);
    AT(object_type + 24u, PyBytesObject, ob_sval);
    EXPECT(layout->ascii_data == sizeof(PyASCIIObject));
    AT(wide_data, PyUnicodeObject, data);
    AT(code_first_line, PyCodeObject, co_firstlineno);
    AT(code_file, PyCodeObject, co_filename);
    AT(code_name, PyCodeObject, co_name);
#if PY_MINOR_VERSION == 9
    AT(code_lines, PyCodeObject, co_lnotab);
#else
    AT(code_lines, PyCodeObject, co_linetable);
#endif
    return "";
}

/* The first of our beliefs that the headers contradict, or "". */
const char *check_layout(void)
{
    struct python_layout layout;
    const char *wrong;

    EXPECT(python_offsets(PY_MINOR_VERSION, IS_FREE_THREADED, &layout));
    if (PY_MINOR_VERSION >= FIRST_SELF_DESCRIBED_MINOR)
        EXPECT(python_apply_debug_offsets(PY_MINOR_VERSION, (void *)&_PyRuntime, &layout));
    if (*(wrong = check_threads(&layout)) || *(wrong = check_frames(&layout)))
        return wrong;
    return check_objects(&layout);
}

int line_at(const uint8_t *bytes, int size, int is_whole, int first_line, int offset)
{
    return python_line(&(struct line_table){PY_MINOR_VERSION, first_line, bytes, size, is_whole},
                       offset);
}

/* Each of these is a native frame to look for. None ends in a jump. */

PyObject *call_back(PyObject *function)
{
    PyObject *volatile result = PyObject_CallNoArgs(function);

    return result;
}

PyObject *call_back_from_afar(PyObject *function)
{
    volatile char filler[256 << 10];
    PyObject *volatile result;

    filler[0] = 1;
    result = PyObject_CallNoArgs(function);
    return filler[0] ? result : NULL;
}

int doze(void)
{
    return usleep(20000) + 1;
}

/* Calls twice from a thread that Python did not make, so that it has two states in turn. */
static void *visit(void *function)
{
    for (int turn = 0; turn < 2; turn++) {
        PyGILState_STATE state = PyGILState_Ensure();

        Py_XDECREF(PyObject_CallNoArgs(function));
        PyGILState_Release(state);
        doze();
    }
    return NULL;
}

void call_from_a_native_thread(PyObject *function)
{
    PyThreadState *state = PyEval_SaveThread();
    pthread_t thread;

    pthread_create(&thread, NULL, visit, function);
    pthread_join(thread, NULL);
    PyEval_RestoreThread(state);
}

enum damage { LOOP, DANGLING_FRAME, NOT_CODE };

/* Sleeps while the chain is broken after its second frame. */
void doze_with_damage(enum damage damage)
{
    frame_type *top = TOP_FRAME(PyThreadState_Get()), *second = top->PREVIOUS;
    void *place = damage == NOT_CODE ? (void *)&second->PREVIOUS->CODE : (void *)&second->PREVIOUS;
    void *wrong = damage == LOOP ? (void *)top : damage == NOT_CODE ? (void *)Py_None : (void *)8;
    void *right;

    memcpy(&right, place, sizeof(right));
    memcpy(place, &wrong, sizeof(wrong));
    doze();
    memcpy(place, &right, sizeof(right));
}
