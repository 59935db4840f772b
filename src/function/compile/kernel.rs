//! Kernels: generated loops over blocks of rows, and the edge between them and Rust.

use std::mem::offset_of;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{self, InstBuilder};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};

use super::emitter::{Emitter, Unit};
use super::host::signature;
use super::val::{Val, Word};
use super::{Call, Emit, Stage, Stop, reached};
use crate::error::{Cause, Error, Result, excerpt};
use crate::function::Context;
use crate::function::stream::TRAILER;
use crate::value::{Layout, Reads, Rows, Type, words};

/// In a fold, marks a row that started its group, and so is its state already.
pub const NEW_GROUP: u64 = 1 << 63;
const MAX_ATTEMPTS: usize = 500;
/// A kernel hands on its output in blocks of about this many words, which stay in the processor's cache.
const OUTPUT_WORDS: usize = 4096;

pub static ISA: LazyLock<OwnedTargetIsa> = LazyLock::new(|| {
    let mut flags = settings::builder();
    let verify = if cfg!(debug_assertions) { "true" } else { "false" };
    let chosen = [
        ("opt_level", "speed"),
        ("enable_verifier", verify),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
    ];
    chosen.into_iter().for_each(|(name, value)| flags.set(name, value).expect("a known setting"));
    let isa = cranelift_native::builder().expect("a processor that Cranelift supports");
    isa.finish(settings::Flags::new(flags)).expect("valid settings")
});

/// What one call of a kernel works on.
#[repr(C)]
pub struct Invocation<'a> {
    rows: *const u64,
    stride_bytes: usize,
    len: usize,
    /// For a fold: each row's group, and the groups' states.
    groups: *const u64,
    states: *mut u64,
    broadcast_state: *mut u64,
    cursor: *mut u64,
    /// Where the output buffer ends.
    end: *mut u64,
    cancelled: &'a AtomicBool,
    row: usize,
    failed_stage: usize,
    failed_record: *mut u64,
    buffer: *mut u64,
    width: usize,
    downstream: &'a mut dyn FnMut(Rows) -> Result<()>,
    /// Set where the failure is not this kernel's own.
    downstream_failed: bool,
}

pub const ROWS: usize = offset_of!(Invocation, rows) / 8;
const STRIDE_BYTES: usize = offset_of!(Invocation, stride_bytes) / 8;
const LEN: usize = offset_of!(Invocation, len) / 8;
pub const GROUPS: usize = offset_of!(Invocation, groups) / 8;
pub const STATES: usize = offset_of!(Invocation, states) / 8;
pub const ROW: usize = offset_of!(Invocation, row) / 8;
pub const BROADCAST_STATE: usize = offset_of!(Invocation, broadcast_state) / 8;
pub const CURSOR: usize = offset_of!(Invocation, cursor) / 8;
pub const BUFFER: usize = offset_of!(Invocation, buffer) / 8;
pub const END: usize = offset_of!(Invocation, end) / 8;
pub const CANCELLED: usize = offset_of!(Invocation, cancelled) / 8;
pub const FAILED_STAGE: usize = offset_of!(Invocation, failed_stage) / 8;
pub const FAILED_RECORD: usize = offset_of!(Invocation, failed_record) / 8;

impl Invocation<'_> {
    fn flush(&mut self) -> Result<()> {
        let len = (std::mem::replace(&mut self.cursor, self.buffer).addr() - self.buffer.addr()) / (8 * self.width);
        // SAFETY: the kernel has written this many rows to the buffer.
        let rows = Rows::new(unsafe { std::slice::from_raw_parts(self.buffer, len * self.width) }, self.width, len);
        let outcome = if len == 0 { Ok(()) } else { (self.downstream)(rows) };
        self.downstream_failed = outcome.is_err();
        outcome
    }
}

pub extern "C" fn flush(cx: &Context, _: *mut u64, invocation: &mut Invocation) -> u64 {
    cx.guard(|| invocation.flush())
}

pub struct Attempt {
    unit: Unit,
    function: ir::Function,
    blamed: Vec<Type>,
}

/// Emits `body` until it has nothing more to learn.
pub(super) fn attempt<'a>(reads: &'a Reads, body: &mut dyn FnMut(&mut Emitter<'a, '_>) -> Emit<()>) -> Emit<Attempt> {
    let mut unit = Unit::default();
    for _ in 0..MAX_ATTEMPTS {
        let Unit { lessons, constants, constant_words, .. } = unit;
        unit = Unit { lessons, constants, constant_words, ..Unit::default() };
        let mut function = ir::Function::with_name_signature(Default::default(), signature(3));
        let mut scratch = FunctionBuilderContext::new();
        let (mut emitter, _) = Emitter::new(FunctionBuilder::new(&mut function, &mut scratch), &mut unit, reads);
        let outcome = reached(body(&mut emitter));
        if emitter.unit.stale {
            continue;
        }
        if outcome?.is_some() {
            let success = emitter.word(0);
            emitter.ins().return_(&[success]);
        }
        let blamed = emitter.finish();
        return Ok(Attempt { unit, function, blamed });
    }
    Err(Stop::Unsupported("code whose types do not settle".into()))
}

struct Code {
    entry: unsafe extern "C" fn(&Context, &mut Invocation, u64) -> u64,
    module: Option<JITModule>,
    unit: Unit,
    blamed: Vec<Type>,
    output_width: usize,
    moves_pointers: bool,
}

// SAFETY: once compiled, the code and its constants are only read.
unsafe impl Send for Code {}
unsafe impl Sync for Code {}

impl Drop for Code {
    fn drop(&mut self) {
        // SAFETY: each running kernel holds the `Arc`.
        self.module.take().into_iter().for_each(|module| unsafe { module.free_memory() });
    }
}

/// Native code, shared by all workers, and one operator's buffers.
#[derive(Clone)]
pub struct Kernel {
    code: Arc<Code>,
    buffer: Vec<u64>,
    failed_record: Vec<u64>,
}

impl Kernel {
    /// A kernel that passes each row through `stages`.
    pub fn fuse(input: &Type, stages: &[Stage], output: &Type, has_trailer: bool) -> Result<Kernel> {
        let reads = Reads::default();
        let has_state = stages.iter().any(|stage| matches!(stage, Stage::Call { call, .. } if call.scope.is_some()));
        let attempt = attempt(&reads, &mut |emitter| {
            let watched = emitter.watch_garbage();
            emitter.each_row(input, has_trailer, &mut |emitter, _, record| {
                emitter.run_stages(stages, &record)?;
                // State outlives its row, and may point into the arena.
                if has_state { Ok(()) } else { emitter.collect_garbage(watched, &[]) }
            })
        });
        Kernel::link(attempt?, output.with_trailer(has_trailer).width(), false)
    }

    /// A kernel that folds each row into its group's state, which is `state_width` words that start with a record.
    /// Where it is `rolling`, it gives the state after each row, and says whether rows have a trailer.
    pub fn fold(record: &Type, state_width: usize, reducer: &Call, rolling: Option<bool>) -> Result<Kernel> {
        let (reads, pointers, mut moves_pointers) = (Reads::default(), Layout::new(record).pointers, false);
        let attempt = attempt(&reads, &mut |emitter| {
            let (groups, states) = (emitter.field(GROUPS), emitter.field(STATES));
            emitter.each_row(record, rolling == Some(true), &mut |emitter, index, next| {
                let offset = emitter.ins().imul_imm_s(index, 8);
                let address = emitter.ins().iadd(groups, offset);
                let group = emitter.load(&Type::Int, address, 0).words[0];
                // The multiplication shifts the mark of a new group out.
                let offset = emitter.ins().imul_imm_s(group, 8 * state_width as i64);
                let address = emitter.ins().iadd(states, offset);
                let is_new = emitter.ins().icmp_imm_s(IntCC::SignedLessThan, group, 0);
                emitter.branch(is_new, &mut |emitter, is_new| {
                    if !is_new {
                        let state = emitter.load(record, address, 0);
                        emitter.blame(next.clone());
                        let result = emitter.result_of(reducer, &Val::record(None, &[state.clone(), next.clone()]))?;
                        for (at, word) in emitter.coerce(&result, record)?.words.iter().enumerate() {
                            if *word != state.words[at] {
                                moves_pointers |= pointers.iter().any(|(pointer, _)| *pointer == at);
                                emitter.store(&[*word], address, at);
                            }
                        }
                    }
                    Ok(Val::null())
                })?;
                if rolling.is_none() {
                    return Ok(());
                }
                emitter.on_failure = emitter.failures[0].0;
                let state = emitter.load(record, address, 0);
                emitter.run_stages(&[], &state)
            })
        });
        Kernel::link(attempt?, record.with_trailer(rolling == Some(true)).width(), moves_pointers)
    }

    fn link(
        Attempt { mut unit, function, blamed }: Attempt,
        output_width: usize,
        moves_pointers: bool,
    ) -> Result<Kernel> {
        let failed = |error| Error::new(format!("internal error: cannot compile: {error:?}"));
        let mut module = JITModule::new(JITBuilder::with_isa(ISA.clone(), default_libcall_names()));
        let mut ids = Vec::new();
        for function in std::iter::once(function).chain(unit.outlined.iter_mut().filter_map(|entry| entry.2.take())) {
            let id = module.declare_anonymous_function(&function.signature).map_err(failed)?;
            module.define_function(id, &mut cranelift_codegen::Context::for_function(function)).map_err(failed)?;
            ids.push(id);
        }
        module.finalize_definitions().map_err(failed)?;
        for (id, (_, cell, _)) in ids[1..].iter().zip(&unit.outlined) {
            cell.store(module.get_finalized_function(*id) as usize, Ordering::Relaxed);
        }
        // SAFETY: the function was built with this signature.
        let entry = unsafe {
            std::mem::transmute::<*const u8, unsafe extern "C" fn(&Context, &mut Invocation, u64) -> u64>(
                module.get_finalized_function(ids[0]),
            )
        };
        let failed_record = vec![0; blamed.iter().map(Type::width).max().unwrap_or(0)];
        let code = Arc::new(Code { entry, module: Some(module), unit, blamed, output_width, moves_pointers });
        Ok(Kernel { code, buffer: Vec::new(), failed_record })
    }

    /// Whether a fold may leave its states pointing to the rows or the arena.
    pub fn moves_pointers(&self) -> bool {
        self.code.moves_pointers
    }

    /// `rows` must have the type that the kernel was built for.
    pub fn run(&mut self, cx: &Context, rows: Rows, downstream: &mut dyn FnMut(Rows) -> Result<()>) -> Result<()> {
        self.run_with(cx, rows, &[], [&mut [], &mut []], downstream)
    }

    /// Each row's entry in `groups` must be the position of a state.
    pub fn run_with(
        &mut self,
        cx: &Context,
        rows: Rows,
        groups: &[u64],
        [states, broadcast_state]: [&mut [u64]; 2],
        downstream: &mut dyn FnMut(Rows) -> Result<()>,
    ) -> Result<()> {
        // A row without words takes one, so that the cursor counts it.
        let width = self.code.output_width.max(1);
        let capacity = (OUTPUT_WORDS / width.max(4)).max(16);
        self.buffer.resize(capacity * width, 0);
        let buffer = self.buffer.as_mut_ptr();
        let mut invocation = Invocation {
            rows: rows.words.as_ptr(),
            stride_bytes: 8 * rows.stride,
            len: rows.len,
            groups: groups.as_ptr(),
            states: states.as_mut_ptr(),
            broadcast_state: broadcast_state.as_mut_ptr(),
            cursor: buffer,
            end: buffer.wrapping_add(capacity * width),
            cancelled: cx.host().cancelled(),
            row: 0,
            failed_stage: 0,
            failed_record: self.failed_record.as_mut_ptr(),
            buffer,
            width,
            downstream,
            downstream_failed: false,
        };
        // SAFETY: the invocation describes live memory of the types that the code was generated for.
        let site = unsafe { (self.code.entry)(cx, &mut invocation, 0) } as usize;
        if site == 0 {
            return invocation.flush().map_err(Error::without_row);
        }
        let site = &self.code.unit.sites[site - 1];
        let mut error = site.error.clone().unwrap_or_else(|| cx.take_error());
        if invocation.downstream_failed || error.cause != Cause::Other {
            return Err(error.without_row());
        }
        invocation.flush().map_err(Error::without_row)?;
        error.row = Some(invocation.row);
        let record = words::read(&self.code.blamed[invocation.failed_stage], &self.failed_record);
        Err(error.at(site.span).because(Cause::Closure).note(format!("on the record {}", excerpt(&record.to_string()))))
    }
}

impl Emitter<'_, '_> {
    fn each_row(
        &mut self,
        ty: &Type,
        has_trailer: bool,
        body: &mut dyn FnMut(&mut Self, Word, Val) -> Emit<()>,
    ) -> Emit<()> {
        let [len, rows, stride, start] = [LEN, ROWS, STRIDE_BYTES, BUFFER].map(|index| self.field(index));
        let cursor = *self.cursor.insert(self.builder.declare_var(I64));
        self.builder.def_var(cursor, start);
        self.count_to(len, &mut |emitter, index| {
            emitter.row = index;
            let offset = emitter.ins().imul(index, stride);
            let address = emitter.ins().iadd(rows, offset);
            let record = emitter.load_unchanging(ty, address, 0);
            if has_trailer {
                let end = emitter.ins().iadd(address, stride);
                let trailer = emitter.ins().iadd_imm_s(end, -8 * TRAILER as i64);
                emitter.trailer = emitter.load_unchanging(&Type::tuple(vec![Type::Int; TRAILER]), trailer, 0).words;
            }
            body(emitter, index, record)
        })?;
        self.store_progress();
        Ok(())
    }
}
