"""C++ that stands in for SOFIE's ONNX parser, which conda-forge's builds of ROOT leave out.

It gives the model builder the attributes and defaults that tmva/sofie_parsers in ROOT's source gives it.
Every function has a fixed signature, so cling compiles it once and not again for each case.
"""

OPS = frozenset(
    {
        "AveragePool",
        "BatchNormalization",
        "Constant",
        "Conv",
        "ConvTranspose",
        "GlobalAveragePool",
        "Identity",
        "MaxPool",
        "Pad",
        "Relu",
        "Reshape",
        "Transpose",
    }
)
"""The ops that the builder below can make."""

SOURCE = r"""
#include "TMVA/RModel.hxx"
#include "TMVA/ROperator_BatchNormalization.hxx"
#include "TMVA/ROperator_Constant.hxx"
#include "TMVA/ROperator_Conv.hxx"
#include "TMVA/ROperator_ConvTranspose.hxx"
#include "TMVA/ROperator_Identity.hxx"
#include "TMVA/ROperator_Pad.hxx"
#include "TMVA/ROperator_Pool.hxx"
#include "TMVA/ROperator_Relu.hxx"
#include "TMVA/ROperator_Reshape.hxx"
#include "TMVA/ROperator_Transpose.hxx"

namespace padfuzz {
namespace S = TMVA::Experimental::SOFIE;
using std::string;
using Sizes = std::vector<size_t>;
using Names = std::vector<string>;
using Tensors = std::vector<std::vector<float>>;

Tensors listed(std::vector<float> one) { return {one}; }
Tensors listed(Tensors several) { return several; }

// Set by the code generated for a case.
Tensors (*session)(Tensors &) = nullptr;

template <class T> std::vector<T> read(size_t address, const Sizes &shape) {
   auto data = reinterpret_cast<const T *>(address);
   return {data, data + S::ConvertShapeToLength(shape)};
}

// Transpose is a template in older releases and a plain class in newer ones.
template <class Op, class... Args> S::ROperator *either(Args... args) { return new Op(args...); }
template <template <class> class Op, class... Args> S::ROperator *either(Args... args) {
   return new Op<float>(args...);
}

class Builder {
   S::RModel model;
   Tensors feeds;
   std::map<string, std::vector<int64_t>> numbers;
   std::map<string, string> words;

   Sizes sizes(string key) { return Sizes(numbers[key].begin(), numbers[key].end()); }
   int number(string key) { return numbers[key].empty() ? 0 : numbers[key][0]; }
   string word(string key, string absent) { return words.count(key) ? words[key] : absent; }

   template <class T> void store(string type, string name, Sizes shape, size_t address, bool node) {
      auto values = read<T>(address, shape);
      if (node)
         model.AddOperator(std::make_unique<S::ROperator_Constant<T>>(type, values, shape, "", name));
      else
         model.AddInitializedTensor<T>(name, shape, values.data());
   }

   S::ROperator *pool(S::PoolOpMode mode, string x, string y) {
      S::RAttributes_Pool given;
      given.auto_pad = word("auto_pad", given.auto_pad);
      given.ceil_mode = number("ceil_mode");
      given.count_include_pad = number("count_include_pad");
      given.storage_order = number("storage_order");
      given.kernel_shape = sizes("kernel_shape");
      given.pads = sizes("pads");
      given.strides = sizes("strides");
      if (mode == S::MaxPool) // The parser drops the dilations of any other pool, with a warning.
         given.dilations = sizes("dilations");
      return new S::ROperator_Pool<float>(mode, given, x, y);
   }

   S::ROperator *make(string op, Names x, string y) {
      x.resize(5);
      if (op == "MaxPool") return pool(S::MaxPool, x[0], y);
      if (op == "AveragePool") return pool(S::AveragePool, x[0], y);
      if (op == "GlobalAveragePool") return pool(S::GlobalAveragePool, x[0], y);
      // An absent group is passed as 0, which the operators work out from the weights.
      if (op == "Conv")
         return new S::ROperator_Conv<float>(
            word("auto_pad", "NOTSET"), sizes("dilations"), number("group"), sizes("kernel_shape"),
            sizes("pads"), sizes("strides"), x[0], x[1], x[2], y);
      if (op == "ConvTranspose")
         return new S::ROperator_ConvTranspose<float>(
            word("auto_pad", "NOTSET"), sizes("dilations"), number("group"), sizes("kernel_shape"),
            sizes("output_padding"), sizes("output_shape"), sizes("pads"), sizes("strides"),
            x[0], x[1], x[2], y);
      if (op == "Pad")
         return new S::ROperator_Pad<float>(x[0], x[1], x[2], x[3], y, word("mode", "constant"));
      if (op == "BatchNormalization")
         return new S::ROperator_BatchNormalization<float>(1e-5, 0.9, 0, x[0], x[1], x[2], x[3], x[4], y);
      if (op == "Reshape") return new S::ROperator_Reshape(S::Reshape, number("allowzero"), x[0], x[1], y);
      if (op == "Transpose") return either<S::ROperator_Transpose>(numbers["perm"], x[0], y);
      if (op == "Relu") return new S::ROperator_Relu<float>(x[0], y);
      if (op == "Identity") return new S::ROperator_Identity<float>(x[0], y);
      throw std::logic_error("no operator is made for " + op);
   }

public:
   Builder(string name) : model(name, "\n") {}

   void input(string name, Sizes shape, size_t address) {
      model.AddInputTensorInfo(name, S::ETensorType::FLOAT, shape);
      model.AddInputTensorName(name);
      feeds.push_back(read<float>(address, shape));
   }

   void constant(string dtype, string name, Sizes shape, size_t address, bool node) {
      if (dtype == "float32") store<float>("float", name, shape, address, node);
      if (dtype == "int32") store<int32_t>("int32_t", name, shape, address, node);
      if (dtype == "int64") store<int64_t>("int64_t", name, shape, address, node);
   }

   // Attributes are for the next node.
   void set_numbers(string key, std::vector<int64_t> value) { numbers[key] = value; }
   void set_word(string key, string value) { words[key] = value; }

   void node(string op, Names inputs, string output) {
      model.AddOperator(std::unique_ptr<S::ROperator>(make(op, inputs, output)));
      numbers.clear();
      words.clear();
   }

   string generate(Names outputs) {
      model.AddOutputTensorNameList(outputs);
      model.Generate(S::Options::kNoWeightFile);
      return model.ReturnGenerated();
   }

   Sizes shape(string name) { return model.GetTensorShape(name); }
   Tensors infer() { return session(feeds); }
};
}
"""

LAUNCHER = """
auto {name}_session = padfuzz::session = [](padfuzz::Tensors &x) {{
   return padfuzz::listed(TMVA_SOFIE_{name}::Session().infer({arguments}));
}};
"""
"""C++ that makes `Builder.infer` run the model `name`. It is appended to the code that SOFIE generates."""
