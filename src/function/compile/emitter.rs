//! The emitter's state and its smallest steps: words, memory, blocks and failures.
//!
//! An [`Emitter`] writes one function. A variable is a [`Slot`] that holds the registers of its present value, so an
//! assignment emits nothing, and only where control meets again do values become the parameters of a block.
//!
//! Generated code never unwinds. Each place where it can fail is a numbered [`Site`]. The code jumps with that number
//! to a block which stores the record at hand, and returns the number. Zero is success.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I64};
use cranelift_codegen::ir::{self, Block, InstBuilder, MemFlagsData, StackSlotData, StackSlotKind};
use cranelift_frontend::{FuncInstBuilder, FunctionBuilder, Variable};

use super::catch::Tries;
use super::control::Edge;
use super::host::HostCall;
use super::invocation;
use super::kernel::ISA;
use super::operators::SensitiveStep;
use super::stage::Destination;
use super::val::{Val, Word, word_types};
use super::{Emit, Stop};
use crate::error::{Cause, Error, Span};
use crate::function::capture::Program;
use crate::function::stream::{Scope, ScopePart};
use crate::value::words::{self, WORD_BYTES};
use crate::value::{Arena, Names, Reads, Type, Value};

/// What a [`Type::Handle`] stands for.
#[derive(Clone)]
pub enum Handle {
    Closure { name: String, captured: Vec<Binding> },
    Range { start: Word, end: Word, step: Word, inclusive: bool },
    Context,
    Counter(Val),
}

#[derive(Clone)]
pub enum Binding {
    /// A live variable.
    Slot {
        index: usize,
        identity: usize,
    },
    Value(Val),
}

/// A variable.
#[derive(Clone)]
pub struct Slot {
    /// Tells it from the variables that had its position before.
    pub identity: usize,
    pub value: Val,
    pub constant: bool,
}

impl Slot {
    /// One that no closure can capture.
    pub fn unnamed(value: Val) -> Slot {
        Slot { identity: 0, value, constant: false }
    }
}

/// The ways out of a loop's round.
#[derive(Default)]
pub struct LoopExits {
    pub breaks: Vec<Edge>,
    pub continues: Vec<Edge>,
}

/// One inlined call.
#[derive(Default)]
pub struct Frame<'a> {
    pub name: &'a str,
    /// The variables in scope, each with its slot.
    pub names: Vec<(&'a str, usize)>,
    pub returns: Vec<Edge>,
    /// The enclosing loops, the innermost last.
    pub loops: Vec<LoopExits>,
    pub is_prelude: bool,
}

/// A place where generated code can fail. Without an error, the context holds one.
pub struct Site {
    pub span: Span,
    pub error: Option<Error>,
}

/// How much has been emitted that leaves something in memory.
#[derive(Clone, Copy, Default)]
pub struct Effects {
    /// Calls that may allocate.
    pub calls: usize,
    pub outputs: usize,
}

/// A loop or function, by its address, with the types that it is entered with.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Instance {
    pub address: usize,
    pub types: Vec<Type>,
}

/// Code that runs whether or not the script would come to it, to save a branch.
#[derive(Clone, Copy)]
pub struct Speculation {
    /// Whether the script would come to it. Only then may it fail.
    pub is_taken: Word,
    /// Set once a step has been emitted that must not run otherwise.
    pub needs_branch: bool,
}

/// A constant, laid out.
pub struct Constant {
    /// Keeps the address by which it is found from being used again.
    _value: Arc<Value>,
    ty: Type,
    words: Vec<u64>,
}

/// A recursive function, which cannot be inlined.
pub struct Outlined {
    pub instance: Instance,
    /// Its callers read its address from here, once it is linked.
    pub address: Box<AtomicUsize>,
    /// Set from when it is emitted until it is linked.
    pub function: Option<ir::Function>,
}

/// What an attempt takes for granted about code that it has not seen yet.
///
/// They start out empty, which is the hopeful case. An attempt that finds one wrong revises it, and is void. A revision
/// only ever adds or widens, and after too many attempts the interpreter takes over.
#[derive(Default)]
pub struct Assumptions {
    /// For a loop and the types on entry, the slots that it changes and the types that they need.
    pub loops: HashMap<Instance, Vec<(usize, Type)>>,
    /// For a recursive function and its argument types, the result's.
    pub results: HashMap<Instance, Type>,
    /// The `if`s and filters that need a real branch.
    pub branching: HashSet<usize>,
    /// Whether any list changes in place, so that copies must be tracked.
    pub overwrites_lists: bool,
}

/// All that one attempt makes besides the main function. Generated code points into it.
#[derive(Default)]
pub struct Unit {
    pub assumptions: Assumptions,
    /// Set when an assumption was revised, so that another attempt must follow.
    pub is_void: bool,
    pub sites: Vec<Site>,
    /// Whether any record may bring the code to one of those.
    pub can_fail: bool,
    /// See [`Call::whole_rows`](super::Call::whole_rows).
    pub whole_rows: Vec<Names>,
    pub merged_rows: Vec<Names>,
    pub sensitive_steps: Vec<SensitiveStep>,
    pub constants: Arena,
    /// By the address of their value.
    pub constant_words: HashMap<usize, Constant>,
    #[expect(clippy::vec_box, reason = "generated code holds their addresses")]
    pub hosts: Vec<Box<HostCall>>,
    /// Of its texts and host calls. The code looks them up, so that a later job can [share](super::linking) it.
    pub addresses: Vec<u64>,
    pub outlined: Vec<Outlined>,
}

pub struct Emitter<'a, 'f> {
    pub builder: FunctionBuilder<'f>,
    pub unit: &'f mut Unit,
    pub reads: &'a Reads,
    /// The [`Context`](crate::function::Context), and the [`invocation::Invocation`].
    pub cx: Word,
    pub invocation: Word,
    /// How many outlined calls are under way.
    pub depth: Word,
    /// The position of the row at hand, and where its output goes.
    pub row: Word,
    pub cursor: Option<Variable>,
    /// Whether the blocks that are made now seldom run, and so are to lie out of the way.
    pub is_cold: bool,
    pub program: Option<&'a Program>,
    /// Whether the user wrote the program.
    pub is_users: bool,
    /// Whether the interpreter runs the closures that the program embeds.
    pub interprets_embedded: bool,
    pub broadcast_sets: &'a [(String, Type)],
    /// Where `collect` sends records, if anywhere.
    pub destination: Option<Destination<'a>>,
    pub slots: Vec<Slot>,
    pub frames: Vec<Frame<'a>>,
    pub handles: Vec<Handle>,
    pub identities: usize,
    pub span: Span,
    /// The block that failures jump to, with their site's number, unless they are caught.
    pub on_failure: Block,
    pub tries: Tries,
    /// Set in an arm of an `if` whose arms are both computed, and likewise after a filter.
    pub speculation: Option<Speculation>,
    /// The types that `collect` was given while typing.
    pub emitted: Vec<Type>,
    /// The types that state and side outputs were given while typing.
    pub learned: Vec<(ScopePart, Type)>,
    /// Set within `process`, whose variables are the first slots.
    pub scope: Option<&'a Scope>,
    pub is_keyed: bool,
    /// The row's timestamp and watermark, if it has them. They follow whatever it gives.
    pub trailer: Vec<Word>,
    pub types_only: bool,
    pub effects: Effects,
    /// Failure blocks to fill at the end, each with the record at hand.
    pub failures: Vec<(Block, Val)>,
}

impl<'a, 'f> Emitter<'a, 'f> {
    /// Starts a function whose parameters are the context, the invocation, the depth and any others.
    pub fn new(mut builder: FunctionBuilder<'f>, unit: &'f mut Unit, reads: &'a Reads) -> (Self, Vec<Word>) {
        let entry = builder.create_block();
        builder.append_block_params_for_function_params(entry);
        builder.switch_to_block(entry);
        let params = builder.block_params(entry).to_vec();
        let &[cx, invocation, depth, ref others @ ..] = &params[..] else { unreachable!("every function has these") };
        let row = builder.ins().iconst(I64, 0);
        let mut emitter = Emitter {
            builder,
            unit,
            reads,
            cx,
            invocation,
            depth,
            row,
            cursor: None,
            is_cold: false,
            program: None,
            is_users: false,
            interprets_embedded: false,
            broadcast_sets: &[],
            destination: None,
            slots: Vec::new(),
            frames: Vec::new(),
            handles: Vec::new(),
            identities: 0,
            span: Span::NONE,
            on_failure: entry,
            tries: Tries::default(),
            speculation: None,
            emitted: Vec::new(),
            learned: Vec::new(),
            scope: None,
            is_keyed: false,
            trailer: Vec::new(),
            types_only: false,
            effects: Effects::default(),
            failures: Vec::new(),
        };
        emitter.blame(Val::new(Type::Never, []));
        (emitter, others.to_vec())
    }

    /// Makes failures from here on report `record`.
    pub fn blame(&mut self, record: Val) {
        self.on_failure = self.builder.create_block();
        self.builder.set_cold_block(self.on_failure);
        self.builder.append_block_param(self.on_failure, I64);
        self.failures.push((self.on_failure, record));
    }

    /// Ends the function. Returns the types of the records that its failures report.
    pub fn finish(mut self) -> Vec<Type> {
        let failures = std::mem::take(&mut self.failures);
        for (index, (block, record)) in failures.iter().enumerate() {
            self.builder.switch_to_block(*block);
            let buffer = self.field(invocation::FAILED_RECORD);
            let index = self.word(index as i64);
            self.store(&record.words, buffer, 0);
            self.set_field(invocation::FAILED_STAGE, index);
            self.store_progress();
            let site = self.builder.block_params(*block)[0];
            self.ins().return_(&[site]);
        }
        self.builder.seal_all_blocks();
        self.builder.finalize(ISA.frontend_config());
        failures.into_iter().map(|(_, record)| record.ty).collect()
    }

    /// Tells the invocation how far the kernel has come, before that leaves its loop.
    pub fn store_progress(&mut self) {
        if let Some(variable) = self.cursor {
            let cursor = self.builder.use_var(variable);
            self.set_field(invocation::CURSOR, cursor);
            self.set_field(invocation::ROW, self.row);
        }
    }

    pub fn ins(&mut self) -> FuncInstBuilder<'_, 'f> {
        self.builder.ins()
    }

    /// Notes a step that must not run unless its arm of an `if` is taken.
    fn end_speculation(&mut self) {
        if let Some(speculation) = &mut self.speculation {
            speculation.needs_branch = true;
        }
    }

    pub fn block(&mut self) -> Block {
        self.end_speculation();
        let block = self.builder.create_block();
        if self.is_cold {
            self.builder.set_cold_block(block);
        }
        block
    }

    pub fn cold_block(&mut self) -> Block {
        let block = self.block();
        self.builder.set_cold_block(block);
        block
    }

    pub fn jump(&mut self, target: Block, arguments: &[Word]) {
        let arguments: Vec<_> = arguments.iter().map(|word| ir::BlockArg::from(*word)).collect();
        self.ins().jump(target, &arguments);
    }

    /// Goes to `target` if `condition` holds, and otherwise carries on in a new block.
    pub fn leave_if(&mut self, condition: Word, target: Block, arguments: &[Word]) {
        let next = self.block();
        let arguments: Vec<_> = arguments.iter().map(|word| ir::BlockArg::from(*word)).collect();
        self.ins().brif(condition, target, &arguments, next, &[]);
        self.builder.switch_to_block(next);
    }

    /// Starts the code for when `condition` holds, which it seldom does. Returns the block where the rest goes on.
    pub fn enter_if_rarely(&mut self, condition: Word) -> Block {
        let rare = self.cold_block();
        let next = self.block();
        self.ins().brif(condition, rare, &[], next, &[]);
        self.builder.switch_to_block(rare);
        next
    }

    /// The address of the item at `index`, where each takes `width` words.
    pub fn address_at(&mut self, start: Word, index: Word, width: usize) -> Word {
        let offset = self.ins().imul_imm_s(index, (WORD_BYTES * width) as i64);
        self.ins().iadd(start, offset)
    }

    pub fn word(&mut self, number: i64) -> Word {
        self.ins().iconst(I64, number)
    }

    pub fn flag(&mut self, condition: Word) -> Val {
        Val::new(Type::Bool, [self.ins().uextend(I64, condition)])
    }

    pub fn zeros(&mut self, ty: &Type) -> Val {
        let zero = |word| if word == F64 { self.ins().f64const(0.0) } else { self.word(0) };
        Val::new(ty.clone(), word_types(ty).into_iter().map(zero).collect::<Vec<_>>())
    }

    pub fn literal(&mut self, value: impl Into<Value>) -> Val {
        self.constant(&Arc::new(value.into()))
    }

    pub fn constant(&mut self, value: &Arc<Value>) -> Val {
        let Unit { constants, constant_words, .. } = &mut *self.unit;
        let constant = constant_words.entry(Arc::as_ptr(value) as usize).or_insert_with(|| {
            let ty = Type::of(value);
            let mut words = Vec::new();
            words::write(value, &ty, constants, &mut words).expect("a value fits its own type");
            Constant { _value: value.clone(), ty, words }
        });
        let ty = constant.ty.clone();
        let words = constant.words.clone();
        let constant = match (&ty, &words[..]) {
            (Type::Str, &[address, len]) => Val::new(ty, [self.own_address(address), self.word(len as i64)]),
            _ => self.immediates(ty, &words),
        };
        Val { known: Some(value.clone()), ..constant }
    }

    /// The address of something that the unit holds.
    pub fn own_address(&mut self, address: u64) -> Word {
        self.unit.addresses.push(address);
        let addresses = self.field(invocation::ADDRESSES);
        self.load_unchanging(&Type::Int, addresses, self.unit.addresses.len() - 1).word()
    }

    pub fn immediates(&mut self, ty: Type, words: &[u64]) -> Val {
        let words = word_types(&ty).into_iter().zip(words).map(|(kind, word)| match kind {
            F64 => self.ins().f64const(f64::from_bits(*word)),
            _ => self.word(*word as i64),
        });
        let words: Vec<_> = words.collect();
        Val::new(ty, words)
    }

    pub fn handle(&mut self, handle: Handle) -> Val {
        self.handles.push(handle);
        Val::new(Type::Handle(self.handles.len() as u32 - 1), [])
    }

    pub fn handle_of(&self, value: &Val) -> Option<Handle> {
        if let Type::Handle(index) = value.ty { Some(self.handles[index as usize].clone()) } else { None }
    }

    /// Looks at a field, which the plan must then keep. Until it is typed again, the words are placeholders.
    pub fn reveal(&mut self, value: &Val) -> Val {
        match value.ty {
            Type::Unread(_) => self.zeros(&self.reads.read(&value.ty)),
            _ => value.clone(),
        }
    }

    pub fn reveal_all(&mut self, value: &Val) -> Val {
        let whole = self.reads.read_all(&value.ty);
        self.unit.whole_rows.extend(whole.rows().into_iter().cloned());
        if whole == value.ty { value.clone() } else { self.zeros(&whole) }
    }

    pub fn load(&mut self, ty: &Type, address: Word, first: usize) -> Val {
        self.load_with(MemFlagsData::trusted(), ty, address, first)
    }

    pub fn load_word(&mut self, address: Word, at: usize) -> Word {
        self.load(&Type::Int, address, at).word()
    }

    /// For memory that stays the same while the kernel runs. Its words are loaded where they are used, if at all.
    pub fn load_unchanging(&mut self, ty: &Type, address: Word, first: usize) -> Val {
        self.load_with(MemFlagsData::trusted().with_readonly().with_can_move(), ty, address, first)
    }

    fn load_with(&mut self, flags: MemFlagsData, ty: &Type, address: Word, first: usize) -> Val {
        let words = word_types(ty).into_iter().enumerate();
        let words = words.map(|(at, kind)| self.ins().load(kind, flags, address, (WORD_BYTES * (first + at)) as i32));
        Val::new(ty.clone(), words.collect::<Vec<_>>())
    }

    pub fn store(&mut self, words: &[Word], address: Word, first: usize) {
        self.end_speculation();
        for (at, word) in words.iter().enumerate() {
            self.ins().store(MemFlagsData::trusted(), *word, address, (WORD_BYTES * (first + at)) as i32);
        }
    }

    /// A word of the invocation that the kernel does not change.
    pub fn field(&mut self, index: usize) -> Word {
        self.load_unchanging(&Type::Int, self.invocation, index).word()
    }

    pub fn set_field(&mut self, index: usize, word: Word) {
        self.store(&[word], self.invocation, index);
    }

    /// Notes a place where the code fails, and gives its number, from 1.
    pub fn site(&mut self, error: Option<Error>) -> Word {
        self.unit.can_fail |= error.as_ref().is_none_or(|error| error.cause != Cause::Cancelled);
        self.unit.sites.push(Site { span: self.span, error });
        self.word(self.unit.sites.len() as i64)
    }

    /// Fails if control gets here.
    pub fn trap<T>(&mut self, error: Error) -> Emit<T> {
        self.end_speculation();
        let site = self.site(Some(error));
        let target = self.failure_target();
        self.jump(target, &[site]);
        Err(Stop::Diverged)
    }

    /// Fails if `condition` holds. It may be speculated, so what follows must be safe either way.
    pub fn trap_if(&mut self, condition: Word, error: Error) {
        let speculation = self.speculation;
        let next = self.enter_if_rarely(condition);
        let site = self.site(Some(error));
        let on_failure = self.failure_target();
        match speculation {
            Some(Speculation { is_taken, .. }) => {
                self.ins().brif(is_taken, on_failure, &[site.into()], next, &[]);
            }
            None => self.jump(on_failure, &[site]),
        }
        self.builder.switch_to_block(next);
        self.speculation = speculation;
    }

    /// Fails with an error that needs values from the running code, if `condition` holds.
    pub fn trap_with(&mut self, condition: Word, values: &[Word], error: fn(&[u64]) -> Error) {
        self.check_if(condition, values, move |io| Err(error(io)));
    }

    pub fn stop_if_cancelled(&mut self) {
        let address = self.field(invocation::CANCELLED);
        let cancelled = self.ins().atomic_load(ir::types::I8, MemFlagsData::trusted(), address);
        self.trap_if(cancelled, Error::cancelled());
    }

    /// The address of room for so many words.
    pub fn stack(&mut self, words: usize) -> Word {
        let bytes = (WORD_BYTES * words.max(1)) as u32;
        let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, bytes, WORD_BYTES.ilog2() as u8);
        let slot = self.builder.create_sized_stack_slot(slot);
        self.ins().stack_addr(I64, slot, 0)
    }

    pub fn float(&mut self, number: &Val) -> Word {
        match number.ty {
            Type::Int => self.ins().fcvt_from_sint(F64, number.word()),
            Type::Decimal(_) => self.decimal_as_double(number),
            _ => number.word(),
        }
    }

    pub fn is_zero(&mut self, word: Word) -> Word {
        self.ins().icmp_imm_s(IntCC::Equal, word, 0)
    }
}
